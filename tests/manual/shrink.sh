# shellcheck shell=bash
# A model that ONNX Runtime 1.22.0 gets wrong, and its input.
case='Trilu/14/f32/extreme-diagonal,upper=1,k=max'
opgauge export "$case" --out exported
cp "exported/$case/model.onnx" .
python3 - "exported/$case"/test_data_set_0/input_*.pb <<'END'
import sys, numpy, onnx
tensors = [onnx.load_tensor(path) for path in sys.argv[1:]]
numpy.savez("sample.npz", *map(onnx.numpy_helper.to_array, tensors))
END
