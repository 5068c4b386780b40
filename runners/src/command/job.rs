//! One model's passage through a described toolchain: convert, then push, run and pull.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use opgauge_onnx::{Tensor, file};
use tempfile::TempDir;

use super::Setting;
use super::description::Side;
use super::launch::Launcher;
use super::template::Values;
use super::tensor_files::{TensorFiles, file_safe, matching};
use crate::patterns::Pattern;
use crate::{Context, Fault, Inputs, Load, Model, NodePlacement, Stage, Value};

pub(super) struct Converted {
    setting: Rc<Setting>,
    /// New for each model, so that no file of an earlier one can be taken for an answer.
    dir: TempDir,
    remote_dir: String,
    values: Values,
    inputs: Vec<Slot>,
    outputs: Vec<Slot>,
}

/// A tensor and its file.
struct Slot {
    value: Value,
    path: PathBuf,
    other_paths: Vec<PathBuf>,
    placeholders: Values,
}

impl Slot {
    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.path).chain(&self.other_paths)
    }
}

impl Converted {
    pub(super) fn new(
        setting: Rc<Setting>,
        load: Load,
        context: &mut Context,
    ) -> Result<Self, Fault> {
        let (dir, remote_dir) = setting.new_folders()?;
        let mut values = setting.values.clone();
        values.set("dir", dir.path().display());
        values.set("remote_dir", &remote_dir);
        let (inputs, outputs) = (Vec::new(), Vec::new());
        let mut job = Self { setting, dir, remote_dir, values, inputs, outputs };
        job.lay_out(&load, context)?;
        job.write_files(&load)?;
        context.stage(Stage::Convert);
        let converted = job.launcher().run(&job.setting.description.commands.convert, context);
        job.read_report(context);
        converted.map(|()| job)
    }

    /// Gives each tensor its file, and each placeholder its value.
    fn lay_out(&mut self, load: &Load, context: &mut Context) -> Result<(), Fault> {
        let description = &self.setting.description;
        self.inputs = self.slots(&description.inputs, "input", &load.inputs, 0)?;
        self.outputs = self.slots(&description.outputs, "output", &load.outputs, 0)?;
        let paths: BTreeSet<_> =
            self.inputs.iter().chain(&self.outputs).map(|it| &it.path).collect();
        if paths.len() < self.inputs.len() + self.outputs.len() {
            return Err(Fault::skipped("the description gives two of these tensors the same path"));
        }
        let narrowed = load.inputs.iter().map(|value| description.inputs.narrowing(value));
        let widened = load.outputs.iter().map(|value| description.outputs.narrowing(value));
        context.report.notes.extend(narrowed.chain(widened).flatten());

        self.values.set("case", &load.case);
        for (name, slots) in [("inputs", &self.inputs), ("outputs", &self.outputs)] {
            self.values
                .set_list(name, slots.iter().map(|it| it.path.display().to_string()).collect());
        }
        for (name, list) in &description.lists {
            let slots = match list.each {
                Side::Input => &self.inputs,
                Side::Output => &self.outputs,
            };
            let items: Vec<_> = slots.iter().map(|it| list.item.text(&it.placeholders)).collect();
            match &list.separator {
                Some(separator) => self.values.set(name, items.join(separator)),
                None => self.values.set_list(name, items),
            }
        }
        Ok(())
    }

    fn slots(
        &self,
        files: &TensorFiles,
        stem: &str,
        tensors: &[Value],
        set: usize,
    ) -> Result<Vec<Slot>, Fault> {
        let slot = |(index, value): (usize, &Value)| {
            let stored = files.stored(value);
            let dims: Vec<_> = stored.shape.iter().flatten().map(usize::to_string).collect();
            let (node, slot) = value.producer.clone().unwrap_or_default();
            let mut values = self.values.clone();
            values.set("index", index);
            values.set("set", set);
            values.set("slot", slot);
            values.set("dtype", stored.dtype.map_or("", |dtype| dtype.name()));
            values.set("shape", dims.join("x"));
            values.set("dims", dims.join(","));
            values.set("name", file_safe(&value.name));
            values.set("node", file_safe(&node));
            let path = files.path(&format!("{stem}_{index}"), &values)?;
            let other_paths = files.other_paths(&values)?;
            values.set("name", &value.name);
            values.set("node", node);
            values.set("path", &path);
            Ok(Slot { value: value.clone(), path: path.into(), other_paths, placeholders: values })
        };
        tensors.iter().enumerate().map(slot).collect()
    }

    fn write_files(&mut self, load: &Load) -> Result<(), Fault> {
        let (description, dir) = (&self.setting.description, self.dir.path());
        let model = load.path.clone().unwrap_or_else(|| dir.join("model.onnx"));
        if load.path.is_none() {
            fs::write(&model, &load.bytes).map_err(Fault::skipped)?;
        }
        self.values.set("model", model.display());
        for (path, text) in &description.files {
            file::write(&dir.join(path), text.text(&self.values)).map_err(Fault::skipped)?;
        }
        let Some(files) = &description.calibration else { return Ok(()) };
        for (set, tensors) in load.calibration.iter().enumerate() {
            let slots = self.slots(files, &format!("calibration/{set}"), &load.inputs, set)?;
            self.write_tensors(files, &slots, tensors)?;
        }
        Ok(())
    }

    fn write_tensors(
        &self,
        files: &TensorFiles,
        slots: &[Slot],
        tensors: &Inputs,
    ) -> Result<(), Fault> {
        slots.iter().zip(tensors).try_for_each(|(slot, (name, tensor))| {
            files.write(&self.dir.path().join(&slot.path), name, tensor)
        })
    }

    fn launcher(&self) -> Launcher<'_> {
        self.setting.launcher(&self.values, self.dir.path(), &self.remote_dir)
    }

    fn discard_outputs(&self) -> Result<(), Fault> {
        let inputs: Vec<_> = self.inputs.iter().map(|it| self.dir.path().join(&it.path)).collect();
        for path in self.outputs.iter().flat_map(Slot::paths) {
            let path = self.dir.path().join(path);
            let mut stale = matching(&path).into_iter().filter(|path| !inputs.contains(path));
            stale.try_for_each(fs::remove_file).map_err(Fault::skipped)?;
            fs::create_dir_all(file::folder_of(&path)).map_err(Fault::skipped)?;
        }
        Ok(())
    }

    fn read_output(&self, slot: &Slot) -> Result<Tensor, Fault> {
        let mut found = slot.paths().map(|path| matching(&self.dir.path().join(path)));
        match &found.find(|files| !files.is_empty()).unwrap_or_default()[..] {
            [path] => self.setting.description.outputs.read(path, &slot.value),
            [] => Err(Fault::error(format!("the run left no file {}", slot.path.display()))),
            _ => Err(Fault::skipped(format!("several files match {}", slot.path.display()))),
        }
    }

    fn read_report(&self, context: &mut Context) {
        let rules = &self.setting.description.report;
        if rules.placement.is_empty() && rules.cosine.is_none() {
            return;
        }
        let log = context.log();
        let mut nodes = Vec::new();
        for line in log.lines() {
            let Some(found) = rules.placement.iter().find_map(|it| it.0.captures(line)) else {
                continue;
            };
            let group = |name| found.name(name).map_or("", |it| it.as_str().trim()).to_owned();
            let (node, op, target) = (group("node"), group("op"), group("target"));
            let on_device = rules.on_device.contains(&target);
            let placed = NodePlacement { node, op, target, on_device };
            if !nodes.contains(&placed) {
                nodes.push(placed);
            }
        }
        context.report.nodes = nodes;
        let cosine = |pattern: &Pattern| log.lines().rev().find_map(|line| pattern.extract(line));
        let cosine = rules.cosine.as_ref().and_then(cosine).and_then(|text| text.parse().ok());
        context.report.vendor_cosine = cosine.filter(|cosine: &f64| cosine.is_finite());
    }
}

impl Model for Converted {
    fn run(&mut self, inputs: Inputs, context: &mut Context) -> Result<Vec<Tensor>, Fault> {
        let (description, launcher) = (&self.setting.description, self.launcher());
        let commands = &description.commands;
        self.discard_outputs()?;
        self.write_tensors(&description.inputs, &self.inputs, &inputs)?;
        launcher.reset_remote(context)?;
        let ran = [&commands.push, &commands.run, &commands.pull]
            .into_iter()
            .try_for_each(|steps| launcher.run(steps, context));
        // If this fails too, the device has gone, and that is the real cause.
        launcher.remove_remote(context).and(ran)?;
        self.read_report(context);
        self.outputs.iter().map(|slot| self.read_output(slot)).collect()
    }
}
