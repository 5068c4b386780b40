# shellcheck shell=bash
ln -s "${models:?}/minilm/model.onnx" minilm.onnx
ln -s "$models/minilm/model.onnx" float.onnx
ln -s "$models/minilm-int8/model.onnx" quantised.onnx
