//! The messages between supervisor and runner, and their framing. See docs/protocol.md.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use bytes::Bytes;
use opgauge_onnx::{Container, DType, Tensor};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{FailureKind, Info, Inputs, Report, Stage};

pub(crate) const VERSION: u32 = 1;
const LARGEST_HEADER: u32 = 64 << 20;
const LARGEST_PAYLOAD: u64 = 8 << 30;
/// Below this size, copying into one write is cheaper than several.
const SMALL_PAYLOAD: u64 = 64 << 10;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Request {
    Hello {
        protocol: u32,
        options: BTreeMap<String, String>,
    },
    Load(LoadRequest),
    Run {
        set: usize,
        inputs: Vec<TensorHeader>,
    },
    Unload,
    /// The answer to `Stage`.
    Proceed,
    /// The answer to `ReadLog`.
    Log,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LoadRequest {
    pub(crate) case: String,
    pub(crate) path: Option<PathBuf>,
    /// Where to leave the converted model, if it is wanted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) keep_in: Option<PathBuf>,
    pub(crate) opset: i64,
    pub(crate) inputs: Vec<TensorHeader>,
    /// For each input, the axes along which later sets have other sizes.
    #[serde(default)]
    pub(crate) dynamic_axes: Vec<Vec<usize>>,
    pub(crate) outputs: Vec<OutputHeader>,
    /// The inputs and outputs that are not tensors, by name.
    #[serde(default)]
    pub(crate) containers: BTreeMap<String, Container>,
    pub(crate) nodes: Vec<NodeHeader>,
    pub(crate) calibration: Vec<Vec<TensorHeader>>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Reply {
    Ready {
        protocol: u32,
        #[serde(flatten)]
        info: Info,
    },
    Stage {
        stage: Stage,
    },
    ReadLog,
    Done {
        #[serde(default)]
        outputs: Vec<TensorHeader>,
        #[serde(flatten)]
        details: ReplyDetails,
    },
    Failed {
        kind: FailureKind,
        message: String,
        #[serde(default)]
        detail: String,
        #[serde(flatten)]
        details: ReplyDetails,
    },
}

/// What accompanies both success and failure.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct ReplyDetails {
    #[serde(default)]
    pub(crate) seconds: f64,
    /// After a load: the model takes other sizes along the request's dynamic axes.
    #[serde(default)]
    pub(crate) dynamic: bool,
    #[serde(flatten)]
    pub(crate) report: Report,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TensorHeader {
    #[serde(default)]
    pub(crate) name: String,
    /// ONNX's number for the element type.
    pub(crate) dtype: i32,
    pub(crate) shape: Vec<usize>,
}

/// A graph output, as far as the model declares it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct OutputHeader {
    pub(crate) name: String,
    pub(crate) dtype: Option<i32>,
    pub(crate) shape: Option<Vec<usize>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct NodeHeader {
    pub(crate) name: String,
    pub(crate) op: String,
    pub(crate) inputs: Vec<String>,
    pub(crate) outputs: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Header<M> {
    #[serde(default)]
    blobs: Vec<u64>,
    #[serde(flatten)]
    message: M,
}

impl TensorHeader {
    pub(crate) fn of(name: &str, tensor: &Tensor) -> Self {
        Self { name: name.to_owned(), dtype: tensor.dtype().code(), shape: tensor.shape().to_vec() }
    }

    pub(crate) fn of_all(inputs: &Inputs) -> Vec<Self> {
        inputs.iter().map(|(name, tensor)| Self::of(name, tensor)).collect()
    }
}

/// Pairs each header with the next blob, without copying.
pub(crate) fn tensors(
    headers: Vec<TensorHeader>,
    blobs: &mut impl Iterator<Item = Bytes>,
) -> io::Result<Inputs> {
    let tensor = |TensorHeader { name, dtype, shape }| {
        let dtype = DType::from_code(dtype.into())
            .map_err(|_| invalid(format!("`{name}` has the unknown element type {dtype}")))?;
        let data = blobs.next().ok_or_else(|| invalid(format!("`{name}` has no data")))?;
        let tensor = Tensor::from_portable(dtype, shape, data)
            .map_err(|error| invalid(format!("`{name}`: {error}")))?;
        Ok((name, tensor))
    };
    headers.into_iter().map(tensor).collect()
}

pub(crate) fn write(
    to: &mut impl Write,
    message: &impl Serialize,
    blobs: &[&[u8]],
) -> io::Result<()> {
    let header = Header { blobs: blobs.iter().map(|blob| blob.len() as u64).collect(), message };
    let mut frame = vec![0; 4];
    serde_json::to_writer(&mut frame, &header)?;
    let length = u32::try_from(frame.len() - 4).map_err(|_| invalid("a header is too long"))?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    if header.blobs.iter().sum::<u64>() < SMALL_PAYLOAD {
        blobs.iter().for_each(|blob| frame.extend_from_slice(blob));
        return to.write_all(&frame);
    }
    to.write_all(&frame)?;
    blobs.iter().try_for_each(|blob| to.write_all(blob))
}

/// Reads one message. One that breaks the protocol or its limits is `InvalidData`.
pub(crate) fn read<M: DeserializeOwned>(from: &mut impl Read) -> io::Result<(M, Vec<Bytes>)> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    if length > LARGEST_HEADER {
        return Err(invalid(format!("a header of {length} bytes is over the limit of 64 MiB")));
    }
    let header: Header<M> = serde_json::from_slice(&read_blob(from, length.into())?)
        .map_err(|error| invalid(format!("a header is malformed: {error}")))?;
    let total = header.blobs.iter().fold(0_u64, |total, &size| total.saturating_add(size));
    if total > LARGEST_PAYLOAD {
        return Err(invalid(format!("a message of {total} bytes is over the limit of 8 GiB")));
    }
    let blobs = header.blobs.iter().map(|&size| read_blob(from, size));
    Ok((header.message, blobs.collect::<io::Result<_>>()?))
}

/// Memory is touched only as data arrives, whatever size was announced.
fn read_blob(from: &mut impl Read, size: u64) -> io::Result<Bytes> {
    let mut data = Vec::new();
    data.try_reserve_exact(usize::try_from(size).unwrap_or(usize::MAX))
        .map_err(|_| invalid(format!("there is no memory for {size} bytes")))?;
    if from.take(size).read_to_end(&mut data)? as u64 != size {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(data.into())
}

/// The outputs in one reply, read as the supervisor reads them.
#[cfg(any(test, fuzzing))]
pub fn read_reply(mut frame: &[u8]) -> io::Result<Inputs> {
    match read(&mut frame)? {
        (Reply::Done { outputs, .. }, blobs) => tensors(outputs, &mut blobs.into_iter()),
        _ => Ok(Vec::new()),
    }
}

pub(crate) fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frame(header: &str, payload: &[u8]) -> Vec<u8> {
        [&(header.len() as u32).to_le_bytes(), header.as_bytes(), payload].concat()
    }

    /// Runners written for version 1 must be understood for ever, unknown keys and all.
    #[test]
    fn a_version_1_reply_is_understood() {
        let header = r#"{"type":"done","seconds":1,"later":true,"blobs":[4],
            "outputs":[{"name":"y","dtype":10,"shape":[2]}]}"#;
        let outputs = read_reply(&frame(header, &[0, 0x3c, 0, 0xc0])).unwrap();
        assert_eq!((outputs[0].1.dtype(), outputs[0].1.shape()), (DType::F16, &[2][..]));
    }

    #[test]
    fn a_version_1_request_is_written() {
        let inputs = vec![TensorHeader { name: "x".into(), dtype: 2, shape: vec![2] }];
        let mut written = Vec::new();
        write(&mut written, &Request::Run { set: 0, inputs }, &[&[7, 9]]).unwrap();
        let header =
            r#"{"blobs":[2],"type":"run","set":0,"inputs":[{"name":"x","dtype":2,"shape":[2]}]}"#;
        assert_eq!(written, frame(header, &[7, 9]));
    }

    #[test]
    fn replies_beyond_the_limits_or_at_odds_with_their_data_are_refused() {
        let tensor = |shape: &str| {
            let outputs = format!(r#"[{{"dtype":1,"shape":{shape}}}]"#);
            frame(&format!(r#"{{"type":"done","blobs":[4],"outputs":{outputs}}}"#), &[0; 4])
        };
        for frame in [
            b"Traceback (most recent call last)".to_vec(),
            frame(r#"{"type":"done","blobs":[18446744073709551615,2]}"#, &[]),
            tensor("[2]"),
            tensor("[4294967296,4294967296,1]"),
        ] {
            assert_eq!(read_reply(&frame).unwrap_err().kind(), io::ErrorKind::InvalidData);
        }
    }

    #[test]
    fn a_header_and_a_payload_may_be_as_large_as_their_limits_and_no_larger() {
        let header = |length: u32| length.to_le_bytes().to_vec();
        let payload = |size: u64| frame(&format!(r#"{{"type":"done","blobs":[0,{size}]}}"#), &[]);
        // Nothing follows the announcement, so what is within a limit fails for another reason.
        let is_over =
            |frame: Vec<u8>| read_reply(&frame).unwrap_err().to_string().contains("limit");
        assert_eq!([header(64 << 20), payload(8 << 30)].map(is_over), [false; 2]);
        assert_eq!([header((64 << 20) + 1), payload((8 << 30) + 1)].map(is_over), [true; 2]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn blobs_survive_and_every_truncation_is_noticed(
            blobs in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..300), 0..4),
            cut in any::<prop::sample::Index>(),
        ) {
            let mut written = Vec::new();
            let slices: Vec<&[u8]> = blobs.iter().map(Vec::as_slice).collect();
            write(&mut written, &Request::Log, &slices).unwrap();
            prop_assert_eq!(read::<Request>(&mut &written[..]).unwrap().1, blobs);
            prop_assert!(read::<Request>(&mut &written[..cut.index(written.len())]).is_err());
        }
    }
}
