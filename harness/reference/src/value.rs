//! A tensor of [`Num`], and the ways of traversing one that kernels share.

use std::sync::Arc;

use opgauge_onnx::{Container, DType, Scalar, Tensor};
use rayon::prelude::*;

use crate::arithmetic::{Choice, Num, Working};
use crate::error::{Result, covers, invalid, require};
use crate::memory::{self, Reservation};
use crate::{ErrorModel, shape};

/// Elements that one thread computes at a time.
const CHUNK: usize = 1 << 13;
/// Bytes that a tensor's choices may take before they have been counted.
const UNCOUNTED_BYTES: usize = 1 << 23;

/// Cheap to clone. Elements may be in any working type until the node that made them ends, when
/// they are converted to that of `dtype`.
#[derive(Clone, Debug)]
pub(crate) struct Value {
    dtype: DType,
    shape: Vec<usize>,
    store: Store,
    /// The elements that may be one of several numbers. In the store they are open, which is how a
    /// kernel that mixes elements must take them.
    choices: Option<Arc<(Choices, Reservation)>>,
    /// The bounds are whole steps of a quantiser, which a backend's value is seldom off by.
    in_steps: bool,
    /// Counts the store against the case's memory, if the reference made it.
    _memory: Reservation,
}

/// By row-major offset, in order.
type Choices = Vec<(usize, Choice)>;

/// A stretch of a tensor that is being computed.
struct Slots<'a> {
    /// The offset of the first.
    start: usize,
    slots: &'a mut [Num],
    choices: Choices,
    /// What all the choices need. Those that go past `room` are dropped.
    bytes: usize,
    room: usize,
}

impl<'a> Slots<'a> {
    fn new(start: usize, slots: &'a mut [Num], room: usize) -> Self {
        Self { start, slots, choices: Vec::new(), bytes: 0, room }
    }

    #[inline(always)]
    fn put(&mut self, position: usize, element: impl Into<Choice>) {
        let element = element.into();
        self.slots[position] = element.or_open();
        if !element.is_single() {
            self.keep(position, element);
        }
    }

    fn keep(&mut self, position: usize, element: Choice) {
        self.bytes += Choice::bytes(element.count());
        if self.bytes <= self.room {
            self.choices.push((self.start + position, element));
        }
    }
}

#[derive(Clone, Debug)]
enum Store {
    /// Inputs and weights stay as they were stored, at a sixth of the size.
    Stored(Tensor, Working),
    Computed(Arc<Vec<Num>>),
    /// No elements of its own. An optional that holds nothing has no list.
    Container(Container, Option<Arc<[Value]>>),
}

#[inline(never)]
fn decoded(tensor: &Tensor, working: Working, offset: usize) -> Num {
    match tensor.get(offset) {
        Scalar::Float(x) if working.dtype == tensor.dtype() => Num::exact(working, x),
        other => Num::new(working, other),
    }
}

fn any(elements: &[Num], test: impl Fn(&Num) -> bool + Sync) -> bool {
    match elements.len() > CHUNK {
        true => elements.par_chunks(CHUNK).any(|chunk| chunk.iter().any(&test)),
        false => elements.iter().any(test),
    }
}

/// Room for the elements of a shape.
fn slots(shape: &[usize]) -> Result<Vec<Num>> {
    let (count, mut slots) = (shape::checked_count(shape)?, Vec::new());
    covers!(slots.try_reserve_exact(count).is_ok(), "there is not enough memory for {shape:?}");
    // Touching new memory is slow, so a large tensor's is touched by all the threads.
    match count > CHUNK {
        true => slots.par_extend(rayon::iter::repeat_n(Num::int(0), count).with_min_len(CHUNK)),
        false => slots.resize(count, Num::int(0)),
    }
    Ok(slots)
}

impl Value {
    pub fn stored(tensor: Tensor, model: &ErrorModel) -> Self {
        let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
        Self::of(dtype, shape, Store::Stored(tensor, Working::of(dtype, model)))
    }

    fn of(dtype: DType, shape: Vec<usize>, store: Store) -> Self {
        Self {
            dtype,
            shape,
            store,
            choices: None,
            in_steps: false,
            _memory: Reservation::default(),
        }
    }

    /// A container of tensors of `dtype`. Only kernels whose signature allows one are given it, and
    /// to all else it looks like an empty tensor.
    pub fn holding(container: Container, dtype: DType, items: Option<Vec<Self>>) -> Result<Self> {
        for item in items.iter().flatten() {
            require!(item.container().is_none(), "a container can hold only tensors");
            require!(item.dtype == dtype, "a container of {dtype} cannot hold {}", item.dtype);
        }
        Ok(Self::of(dtype, vec![0], Store::Container(container, items.map(Arc::from))))
    }

    /// `None` for a tensor.
    pub fn container(&self) -> Option<Container> {
        if let Store::Container(container, _) = self.store { Some(container) } else { None }
    }

    /// The tensors of a container, or a tensor by itself. `None` for an optional with nothing.
    pub fn items(&self) -> Option<&[Self]> {
        match &self.store {
            Store::Container(_, items) => items.as_deref(),
            _ => Some(std::slice::from_ref(self)),
        }
    }

    /// From row-major elements. Call `shape::checked_count` before making many.
    pub fn new(dtype: DType, shape: &[usize], elements: Vec<Num>) -> Result<Self> {
        require!(
            shape::checked_count(shape)? == elements.len(),
            "{} elements do not make {shape:?}",
            elements.len()
        );
        let _memory = memory::reserve(size_of_val(&elements[..]))?;
        Ok(Self { _memory, ..Self::of(dtype, shape.to_vec(), Store::Computed(elements.into())) })
    }

    /// From each element's index. Here and below, an element is a [`Num`] or a [`Choice`].
    pub fn from_fn<E: Into<Choice>>(
        dtype: DType,
        shape: &[usize],
        element: impl Fn(&[usize]) -> E + Sync,
    ) -> Result<Self> {
        Self::generate(dtype, shape, CHUNK, &|out| {
            let mut index = shape::unravel(shape, out.start);
            for position in 0..out.slots.len() {
                out.put(position, element(&index));
                shape::advance(shape, &mut index);
            }
        })
    }

    /// From each element's row-major offset.
    pub fn from_offsets<E: Into<Choice>>(
        dtype: DType,
        shape: &[usize],
        element: impl Fn(usize) -> E + Sync,
    ) -> Result<Self> {
        Self::generate(dtype, shape, CHUNK, &|out| {
            (0..out.slots.len()).for_each(|i| out.put(i, element(out.start + i)));
        })
    }

    /// As [`Self::from_fn`], stopping at the first error.
    pub fn try_from_fn(
        dtype: DType,
        shape: &[usize],
        mut element: impl FnMut(&[usize]) -> Result<Num>,
    ) -> Result<Self> {
        let mut index = vec![0; shape.len()];
        let elements = (0..shape::checked_count(shape)?).map(|_| {
            let next = element(&index);
            shape::advance(shape, &mut index);
            next
        });
        Self::new(dtype, shape, elements.collect::<Result<_>>()?)
    }

    /// `fill` is given the elements in stretches of this length, each to a thread.
    fn generate(
        dtype: DType,
        shape: &[usize],
        stretch: usize,
        fill: &(dyn Fn(&mut Slots) + Sync),
    ) -> Result<Self> {
        let mut elements = slots(shape)?;
        let room = UNCOUNTED_BYTES / elements.len().div_ceil(stretch).max(1);
        let parts = elements.chunks_mut(stretch).enumerate();
        let mut parts: Vec<_> = parts.map(|(at, it)| Slots::new(at * stretch, it, room)).collect();
        match &mut parts[..] {
            [] => {}
            [only] => fill(only),
            parts => parts.par_iter_mut().for_each(fill),
        }
        let bytes = parts.iter().map(|part| part.bytes).sum();
        if bytes == 0 {
            return Self::new(dtype, shape, elements);
        }
        // A stretch with many choices has only counted them, and is computed again once they fit.
        let memory = memory::reserve(bytes)?;
        let cut_short: Vec<_> = parts.iter_mut().filter(|part| part.bytes > room).collect();
        cut_short.into_par_iter().for_each(|part| {
            (part.choices, part.bytes, part.room) = (Vec::new(), 0, usize::MAX);
            fill(part);
        });
        let mut choices: Choices = parts.into_iter().flat_map(|part| part.choices).collect();
        choices.sort_unstable_by_key(|(offset, _)| *offset);
        let choices = Some(Arc::new((choices, memory)));
        Ok(Self { choices, ..Self::new(dtype, shape, elements)? })
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The dimensions of a tensor that must have rank `N`: `let [n, c, h, w] = x.dims()?`.
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        self.shape[..].try_into().map_err(|_| invalid!("shape {:?} must have rank {N}", self.shape))
    }

    /// The element at a row-major offset.
    #[inline(always)]
    pub fn get(&self, offset: usize) -> Num {
        match &self.store {
            Store::Computed(elements) => elements[offset],
            Store::Stored(tensor, working)
                if (self.dtype, working.dtype) == (DType::F32, DType::F32) =>
            {
                Num::exact(
                    *working,
                    f32::from_le_bytes(tensor.bytes().as_chunks().0[offset]).into(),
                )
            }
            Store::Stored(tensor, working) => decoded(tensor, *working, offset),
            Store::Container(..) => unreachable!("a container has no elements"),
        }
    }

    #[inline]
    pub fn at(&self, index: &[usize]) -> Num {
        self.get(shape::offset(&self.shape, index))
    }

    /// Everything that the element at a row-major offset may be.
    pub fn choice(&self, offset: usize) -> Choice {
        match self.choices().binary_search_by_key(&offset, |(offset, _)| *offset) {
            Ok(found) => self.choices()[found].1.clone(),
            Err(_) => self.get(offset).into(),
        }
    }

    /// The elements that may be one of several numbers, by row-major offset.
    pub fn choices(&self) -> &[(usize, Choice)] {
        self.choices.as_deref().map_or(&[], |(choices, _)| choices)
    }

    /// The same tensor with other elements at some offsets, which are given in order.
    pub fn replacing(self, elements: &[(usize, Choice)]) -> Result<Self> {
        if elements.is_empty() {
            return Ok(self);
        }
        let element = |offset| match elements.binary_search_by_key(&offset, |(at, _)| *at) {
            Ok(found) => elements[found].1.clone(),
            Err(_) => self.choice(offset),
        };
        Ok(Self {
            in_steps: self.in_steps,
            ..Self::from_offsets(self.dtype, &self.shape, element)?
        })
    }

    /// The element for an index into a shape that this one broadcasts to.
    #[inline]
    pub fn broadcast_at(&self, index: &[usize]) -> Num {
        self.get(shape::broadcast_offset(&self.shape, index))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Num> + Clone + '_ {
        (0..self.len()).map(|offset| self.get(offset))
    }

    /// The one element of a tensor that must have exactly one.
    pub fn single(&self) -> Result<Num> {
        require!(self.len() == 1, "shape {:?} must hold a single value", self.shape);
        Ok(self.get(0))
    }

    /// The elements as axes, sizes or indices.
    pub fn integers(&self) -> Vec<i64> {
        self.iter().map(|n| n.integer().clamp(i64::MIN.into(), i64::MAX.into()) as i64).collect()
    }

    /// The tensor itself if nothing has been computed on it, with every bit of its NaNs.
    pub fn as_stored(&self) -> Option<&Tensor> {
        match &self.store {
            Store::Stored(tensor, working) if working.dtype == self.dtype => Some(tensor),
            _ => None,
        }
    }

    /// The elements, if they are held as they were computed.
    pub fn as_computed(&self) -> Option<&[Num]> {
        if let Store::Computed(elements) = &self.store { Some(elements) } else { None }
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        require!(
            opgauge_onnx::element_count(shape)? == self.len(),
            "shape {:?} cannot become {shape:?}",
            self.shape
        );
        Ok(Self { shape: shape.to_vec(), ..self.clone() })
    }

    /// Moves elements: each of the result's is the one at the offset that `source` gives its index.
    pub fn pick(&self, shape: &[usize], source: impl Fn(&[usize]) -> usize + Sync) -> Result<Self> {
        match &self.store {
            Store::Stored(tensor, working) => self.pick_stored(tensor, *working, shape, &source),
            Store::Computed(elements) if self.choices.is_none() => {
                Self::from_fn(self.dtype, shape, |index| elements[source(index)])
            }
            _ => Self::from_fn(self.dtype, shape, |index| self.choice(source(index))),
        }
    }

    /// Weights that are only moved stay as small as they were stored.
    fn pick_stored(
        &self,
        tensor: &Tensor,
        working: Working,
        shape: &[usize],
        source: &dyn Fn(&[usize]) -> usize,
    ) -> Result<Self> {
        let count = match opgauge_onnx::element_count(shape)? {
            count if count <= self.len() => count,
            _ => shape::checked_count(shape)?,
        };
        let _memory = memory::reserve(count * self.dtype.size())?;
        let mut index = vec![0; shape.len()];
        let bits = (0..count).map(|_| {
            let bits = tensor.bits(source(&index));
            shape::advance(shape, &mut index);
            bits
        });
        let store = Store::Stored(Tensor::from_bits(self.dtype, shape.to_vec(), bits)?, working);
        Ok(Self { _memory, ..Self::of(self.dtype, shape.to_vec(), store) })
    }

    /// `length` slices along `axis`, each from the position that `source` gives its own.
    pub fn take(
        &self,
        axis: usize,
        length: usize,
        source: impl Fn(usize) -> usize + Sync,
    ) -> Result<Self> {
        let mut shape = self.shape.clone();
        shape[axis] = length;
        let stride = shape::strides(&self.shape)[axis];
        self.pick(&shape, |index| {
            shape::offset(&self.shape, index) - index[axis] * stride + source(index[axis]) * stride
        })
    }

    /// Axis `i` of the result is axis `order[i]`; `order` is a permutation of the axes.
    pub fn transpose(&self, order: &[usize]) -> Result<Self> {
        if order.is_sorted() {
            return Ok(self.clone());
        }
        if let Store::Stored(tensor, working) = &self.store {
            let _memory = memory::reserve(tensor.bytes().len())?;
            let moved = tensor.reshape(self.shape.clone())?.transpose(order)?;
            let (shape, store) = (moved.shape().to_vec(), Store::Stored(moved, *working));
            return Ok(Self { _memory, ..Self::of(self.dtype, shape, store) });
        }
        let strides = shape::strides(&self.shape);
        let shape: Vec<_> = order.iter().map(|&axis| self.shape[axis]).collect();
        self.pick(&shape, |index| index.iter().zip(order).map(|(i, &axis)| i * strides[axis]).sum())
    }

    pub fn map<E: Into<Choice>>(
        &self,
        dtype: DType,
        element: impl Fn(Num) -> E + Sync,
    ) -> Result<Self> {
        Self::from_offsets(dtype, &self.shape, |offset| element(self.get(offset)))
    }

    /// Combines operands element by element, broadcasting them.
    pub fn zip<const N: usize, E: Into<Choice>>(
        dtype: DType,
        operands: [&Self; N],
        element: impl Fn([Num; N]) -> E + Sync,
    ) -> Result<Self> {
        let shape = shape::broadcast(&operands.map(Self::shape))?;
        let count = shape::checked_count(&shape)?;
        let walks = operands.map(|operand| shape::Cycle::of(&operand.shape, &shape));
        if count == 0 || walks.iter().any(Option::is_none) {
            return Self::from_fn(dtype, &shape, |index| {
                element(operands.map(|operand| operand.broadcast_at(index)))
            });
        }
        Self::generate(dtype, &shape, CHUNK, &|out| {
            let mut walks = walks.map(|walk| walk.unwrap_or_default().starting_at(out.start));
            let mut values = [Num::int(0); N];
            for position in 0..out.slots.len() {
                for i in 0..N {
                    values[i] = operands[i].get(walks[i].advance());
                }
                out.put(position, element(values));
            }
        })
    }

    /// Replaces each line along `axis` by `length` elements.
    pub fn map_lines<E: Into<Choice>>(
        &self,
        dtype: DType,
        axis: usize,
        length: usize,
        line: impl Fn(&[Num]) -> Vec<E> + Sync,
    ) -> Result<Self> {
        let mut shape = self.shape.clone();
        let old_length = std::mem::replace(&mut shape[axis], length);
        shape::checked_count(&shape)?;
        let inner: usize = shape[axis + 1..].iter().product();
        let block = (length * inner).max(1);
        let blocks = CHUNK.div_ceil(block.max(old_length * inner));
        Self::generate(dtype, &shape, blocks * block, &|out| {
            for first in (0..out.slots.len()).step_by(block) {
                let outer = (out.start + first) / block;
                for start in 0..inner {
                    let old: Vec<_> = (0..old_length)
                        .map(|i| self.get((outer * old_length + i) * inner + start))
                        .collect();
                    let positions = (first + start..first + block).step_by(inner);
                    positions.zip(line(&old)).for_each(|(position, new)| out.put(position, new));
                }
            }
        })
    }

    /// Reduces distinct `axes` to size 1, passing each group's elements in row-major order.
    pub fn reduce<E: Into<Choice>>(
        &self,
        dtype: DType,
        axes: &[usize],
        group: impl Fn(&[Num]) -> E + Sync,
    ) -> Result<Self> {
        let (reduced, kept): (Vec<_>, Vec<_>) =
            (0..self.rank()).partition(|axis| axes.contains(axis));
        let size = |axes: &[usize]| axes.iter().map(|&axis| self.shape[axis]).product();
        let groups = self
            .transpose(&[&kept[..], &reduced].concat())?
            .reshape(&[size(&kept), size(&reduced)])?;
        let shape: Vec<_> = (0..self.rank())
            .map(|axis| if axes.contains(&axis) { 1 } else { self.shape[axis] })
            .collect();
        groups.map_lines(dtype, 1, 1, |elements| vec![group(elements)])?.reshape(&shape)
    }

    /// Ends a node: every element is converted to the working type of `dtype`.
    pub fn settled(mut self, model: &ErrorModel) -> Self {
        let working = Working::of(self.dtype, model);
        let settle = |element: Num| match element.to(working) {
            // A fused product is rounded at last when it is stored.
            element if working.emulation.is_some() => {
                element.constant(element.scalar()).after(element)
            }
            element => element,
        };
        if let Store::Computed(elements) = &mut self.store
            && (model.emulation.is_some() || any(elements, |element| element.working() != working))
        {
            Arc::make_mut(elements).iter_mut().for_each(|element| *element = settle(*element));
        }
        if let (Some(choices), Store::Computed(elements)) = (&mut self.choices, &mut self.store) {
            let elements = Arc::make_mut(elements);
            Arc::make_mut(choices).0.retain_mut(|(offset, choice)| {
                *choice = choice.clone().then(settle);
                elements[*offset] = choice.or_open();
                !choice.is_single()
            });
        }
        self
    }

    /// Says that the bounds come from those of `codes`, if a requantisation left any of these loose.
    pub fn in_steps_of(self, codes: &Self) -> Self {
        let loose = |code: &Num| code.is_rounded() && code.bound() > 0.0 && !code.is_open();
        let in_steps = matches!(&codes.store, Store::Computed(codes) if any(codes, loose));
        Self { in_steps, ..self }
    }

    pub fn is_in_steps(&self) -> bool {
        self.in_steps
    }

    /// Whether any element has a bound to draw from. Integers keep theirs unless they are codes,
    /// since an index or a size that was drawn might not be valid.
    pub fn is_uncertain(&self) -> bool {
        let uncertain = |element: &Num| element.bound() > 0.0 && !element.is_open();
        (self.dtype.is_float() || self.in_steps)
            && matches!(&self.store, Store::Computed(elements) if any(elements, uncertain))
    }

    /// The same choices among other `elements`, which are open wherever this tensor's are.
    pub fn choices_among(&self, elements: Self) -> Self {
        Self { choices: self.choices.clone(), ..elements }
    }
}
