import base64
import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2

import keras_frcnn as frcnn
from keras_frcnn.cli.main import main
from keras_frcnn.exporting.served_detector import ServedDetector
from keras_frcnn.images import read_image
from keras_frcnn.prediction import open_predictor
from tests.exporting.helpers import ask, assert_same, example


def predict(served, request):
    """What a server makes of a `PredictRequest`."""
    signature = served.module.signatures[request.model_spec.signature_name or "serving_default"]
    outputs = signature(**{name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()})
    return predict_pb2.PredictResponse(
        outputs={name: tf.make_tensor_proto(each) for name, each in outputs.items()}
    )


def test_the_graph_keeps_tf_servings_contract(exports):
    (graph,) = SavedModel.FromString((exports.served.path / "saved_model.pb").read_bytes()).meta_graphs
    assert list(graph.meta_info_def.tags) == ["serve"]
    for name in ("serving_default", "serving_pixels"):
        signature = graph.signature_def[name]
        tensors = [*signature.inputs.values(), *signature.outputs.values()]
        assert len(tensors) == 6 and all(tensor.tensor_shape.dim[0].size == -1 for tensor in tensors)
    functions = graph.graph_def.library.function
    operations = {node.op for function in functions for node in function.node_def}
    assert not any("PyFunc" in name or "Xla" in name for name in operations)
    assert not any(
        "_XlaMustCompile" in function.attr and function.attr["_XlaMustCompile"].b for function in functions
    )
    assert "Rsqrt" not in operations, "The norms are folded beforehand."


def test_outputs_follow_the_object_detection_api(served, trained):
    record = trained.data[0]
    answer = served.module.signatures["serving_default"](image_bytes=[record.image.read_bytes()])
    answer = {name: value.numpy()[0] for name, value in answer.items()}
    best, count = trained.model.detect(record.image)[0], int(answer["num_detections"])
    names = answer.pop("detection_class_names")
    assert all(value.dtype == np.float32 for value in answer.values())
    assert names[0].decode() == best.label == trained.model.classes[int(answer["detection_classes"][0]) - 1]
    ymin, xmin, ymax, xmax = answer["detection_boxes"][0] * [
        record.height,
        record.width,
        record.height,
        record.width,
    ]
    assert (xmin, ymin, xmax, ymax) == pytest.approx(best.box, abs=0.01)
    assert not any(names[count:]) and not answer["detection_classes"][count:].any()


def test_the_warm_up_requests_run(exports, served):
    records = tf.data.TFRecordDataset(
        str(exports.served.path / "assets.extra" / "tf_serving_warmup_requests")
    )
    requests = [
        prediction_log_pb2.PredictionLog.FromString(each.numpy()).predict_log.request for each in records
    ]
    assert [request.model_spec.signature_name for request in requests] == [
        "serving_default",
        "serving_pixels",
    ]
    for request in requests:
        assert tf.make_ndarray(predict(served, request).outputs["num_detections"]).shape == (1,)


@pytest.mark.parametrize("protocol", ["REST", "gRPC"])
def test_the_clients_in_the_docs(protocol, served, trained, tmp_path, monkeypatch, capsys):
    def answer_rest(url, body):
        files = [base64.b64decode(instance["b64"]) for instance in json.loads(body)["instances"]]
        outputs = served.module.signatures["serving_default"](image_bytes=files)
        row = {name: value.numpy().tolist()[0] for name, value in outputs.items()}
        return io.StringIO(json.dumps({"predictions": [row]}, default=bytes.decode))

    def method(path, request_serializer, response_deserializer, **options):
        def call(request, timeout):
            assert path == "/tensorflow.serving.PredictionService/Predict"
            received = predict_pb2.PredictRequest.FromString(request_serializer(request))
            return response_deserializer(predict(served, received).SerializeToString())

        return call

    channel = SimpleNamespace(unary_unary=method, stream_stream=method, unary_stream=method)
    monkeypatch.setattr("grpc.insecure_channel", lambda address: nullcontext(channel))
    monkeypatch.setattr("urllib.request.urlopen", answer_rest)
    monkeypatch.chdir(tmp_path)
    shutil.copy(trained.data[0].image, "photo.jpg")
    exec(example("serving.md", protocol), {})
    expected = [detection.label for detection in trained.model.detect("photo.jpg", threshold=0.5)]
    assert expected and [line.split()[0] for line in capsys.readouterr().out.splitlines()] == expected


def test_four_threads_get_their_own_answers_among_corrupt_requests(served, trained):
    files = [record.image.read_bytes() for record in trained.data][:8]
    images = [read_image(file) for file in files]
    expected = trained.model.find(images)

    def request(number):
        at = number % len(files)
        if number % 5 == 0:
            with pytest.raises(tf.errors.InvalidArgumentError):
                ask(served, [files[at][:700]], [])
        else:
            assert_same(ask(served, [files[at]], [images[at].shape])[0], expected[at])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(request, range(80)))


def test_exporting_again_adds_the_next_version(exports, trained, tmp_path, capsys):
    shutil.copytree(exports.served.path, tmp_path / "9")
    (tmp_path / "notes").mkdir()
    pixels = trained.data[0].read()
    (everything,) = trained.model.find([pixels])
    threshold = round(float(everything.scores[0] + everything.scores[-1]) / 2, 5)
    assert main(["export", str(trained.path), str(tmp_path), "--threshold", str(threshold)]) == 0
    assert str(tmp_path / "10") in capsys.readouterr().out
    assert {path.name for path in tmp_path.iterdir()} == {"9", "10", "notes"}

    latest = open_predictor(tmp_path)
    (found,) = latest.find([pixels])
    assert latest.classes == trained.model.classes and latest.score_floor == threshold
    assert 0 < len(found.scores) == (everything.scores > threshold).sum() < len(everything.scores)


def test_a_folder_that_is_no_whole_export_is_named(exports, tmp_path):
    with pytest.raises(frcnn.InputError, match="not a folder from"):
        ServedDetector(tmp_path)
    shutil.copytree(exports.served.path, tmp_path / "1")
    (tmp_path / "1" / "saved_model.pb").write_bytes(b"half")
    with pytest.raises(frcnn.InputError, match="Cannot open"):
        ServedDetector(tmp_path)
