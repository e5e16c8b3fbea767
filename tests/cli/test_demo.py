import json

from keras_frcnn.cli.main import main


def test_the_demo_does_the_whole_job_and_never_overwrites(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path), "--minutes", "0.01"]) == 0
    for name in ("model.keras", "report.html", "model.tflite", "serving/1/saved_model.pb"):
        assert (tmp_path / name).stat().st_size > 1000
    assert len(list((tmp_path / "pictures").iterdir())) == 3
    assert json.loads((tmp_path / "coco_results.json").read_text())
    capsys.readouterr()
    assert main(["demo", "--out", str(tmp_path)]) == 2
    assert "already holds" in capsys.readouterr().err
