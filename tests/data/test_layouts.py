"""Finding images and splits in the folders that tools and people make."""

import unicodedata

import pytest

from keras_frcnn import InputError, load_dataset
from keras_frcnn.data.loading import load_evaluation_data, load_training_data
from tests.data.samples import boxes_of, coco, kinds, labelled, photo, stems, voc, write

BOX = [(1, 10, 20, 40, 40)]
LINE = "0 0.3 0.4 0.4 0.4\n"


def devkit(root, **lists):
    for stem in sorted(set("".join(lists.values()))):
        photo(root / f"JPEGImages/{stem}.jpg")
        voc(root / f"Annotations/{stem}.xml", [("owl" if stem == "z" else "cat", 11, 21, 50, 60)])
    for name, listed in lists.items():
        write(root / f"ImageSets/Main/{name}.txt", "\r\n".join(listed) + "\r\n")
    return root


def yolo(root, pattern, **splits):
    for split, names in splits.items():
        for name in names:
            photo(root / pattern.format(split=split, kind="images") / f"{name}.jpg")
            write(root / pattern.format(split=split, kind="labels") / f"{name}.txt", LINE)


@pytest.mark.parametrize("path", [".", "VOCdevkit/VOC2007", "VOCdevkit/VOC2007/Annotations"])
def test_the_devkit(tmp_path, path):
    root = devkit(tmp_path / "VOCdevkit/VOC2007", train="ab", val="c", trainval="abc", test="z")
    write(root / "ImageSets/Main/cat_train.txt", "a  1\nz -1\n")
    write(root / "ImageSets/Segmentation/train.txt", "z\n")
    photo(root / "SegmentationClass/a.png")
    train, val = load_training_data(tmp_path / path)
    test = load_evaluation_data(tmp_path / path)
    assert (stems(train), stems(val), stems(test), test.split) == (["a", "b"], ["c"], ["z"], "test")
    assert train.classes == val.classes == test.classes == ("cat", "owl")
    assert (train[0].image.name, kinds(train)) == ("a.jpg", [])
    assert stems(load_dataset(tmp_path / path, "val+test")) == ["c", "z"]
    assert stems(load_dataset(root / "ImageSets/Main/val.txt")) == ["c"]
    with pytest.raises(InputError, match="no split 'tset'; it has test, train, trainval, val"):
        load_dataset(tmp_path / path, "tset")


def test_validation_inside_training_is_replaced_by_a_seeded_hold_out(tmp_path, caplog):
    caplog.set_level("INFO")
    names = "abcdefghijklmnopqrst"
    devkit(tmp_path, train=names[:15], val=names[15:], trainval=names, test="z")
    train, val = load_training_data(tmp_path, "trainval")
    assert (len(val), sorted(stems(train) + stems(val))) == (2, list(names))
    assert "holding out 2 of the 20" in caplog.text
    again, other = (stems(load_training_data(tmp_path, "trainval", seed=seed)[1]) for seed in (0, 1))
    assert stems(val) == again != other


@pytest.mark.parametrize("seed", range(5))
def test_the_hold_out_spares_rare_classes_and_keeps_augmented_copies_together(tmp_path, seed):
    labelled(tmp_path, *(f"{name}_jpg.rf.{copy}" for name in "ab" for copy in range(3)))
    for name in ("dog", "fox", "owl"):
        labelled(tmp_path, name, name=name)
    train, val = load_training_data(tmp_path, seed=seed)
    assert all(train.class_counts().values())
    assert [stem[0] for stem in stems(val)] in (["a"] * 3, ["b"] * 3)


def test_a_tiny_set_validates_on_itself_and_says_so(tmp_path, caplog):
    train, val = load_training_data(labelled(tmp_path, "a"))
    assert stems(train) == stems(val) == ["a"]
    assert "validating on the training images" in caplog.text


def test_training_reads_the_test_split_only_by_name(tmp_path):
    assert stems(load_training_data(devkit(tmp_path / "overlap", train="abz", test="z"))[0]) == ["a", "b"]
    with pytest.raises(InputError, match="no training split"):
        load_training_data(devkit(tmp_path / "only", test="a"))
    assert stems(load_training_data(tmp_path / "only", "test")[0]) == ["a"]
    labelled(tmp_path / "rest", "a")
    labelled(tmp_path / "rest/test", "z")
    assert stems(load_training_data(tmp_path / "rest")[0]) == ["a"]


def test_images_in_no_split_and_listed_names_with_no_image_are_reported(tmp_path):
    devkit(tmp_path, train="ab", val="c")
    write(tmp_path / "ImageSets/Main/train.txt", "a\ngone\n")
    train, _ = load_training_data(tmp_path)
    assert (stems(train), kinds(train)) == (["a"], ["listed, not found", "in no split"])


def test_photos_of_trains_are_not_a_split(tmp_path):
    labelled(tmp_path / "train", "train_1", "test_2", name="train")
    labelled(tmp_path / "bus", "b", name="bus")
    assert len(load_training_data(tmp_path)[0]) == len(load_evaluation_data(tmp_path)) == 3


def test_separate_validation_data_shares_one_class_list(tmp_path):
    labelled(tmp_path / "one", "a", name="dog")
    labelled(tmp_path / "two", "a", name="cat")
    train, val = load_training_data(tmp_path / "one", validation=tmp_path / "two")
    assert train.classes == val.classes == ("dog", "cat")
    assert (train[0].labels[0], val[0].labels[0]) == (0, 1)


@pytest.mark.parametrize("path", [".", "annotations", "annotations/instances_val2017.json"])
def test_cocos_own_layout_with_one_name_in_two_splits(tmp_path, path):
    for split in ("train2017", "val2017"):
        photo(tmp_path / split / "1.jpg")
        coco(tmp_path / f"annotations/instances_{split}.json", {"1.jpg": BOX})
        coco(tmp_path / f"annotations/person_keypoints_{split}.json", {"1.jpg": []})
    data = load_dataset(tmp_path / path, "val")
    assert ([record.image for record in data], kinds(data)) == ([tmp_path / "val2017/1.jpg"], [])


@pytest.mark.parametrize(
    "name", ["images/1/a b.jpg", "../../label-studio/upload/3/a%20b.jpg", "D:\\x\\A B.PNG"]
)
def test_stale_paths(tmp_path, name):
    photo(tmp_path / "images/a b.jpg")
    assert stems(load_dataset(coco(tmp_path / "result.json", {name: BOX}))) == ["a b"]


def test_a_missing_image_is_never_replaced_by_its_namesake(tmp_path):
    for name in ("cam1/0.jpg", "cam2/7.jpg"):
        photo(tmp_path / "coco" / name)
    data = load_dataset(coco(tmp_path / "coco/a.json", {"cam1/0.jpg": BOX, "cam1/7.jpg": BOX}))
    assert (stems(data), kinds(data)) == (["0"], ["missing image"])

    yolo(tmp_path / "yolo", "{kind}/{split}", train="ab", val="c")
    (tmp_path / "yolo/images/train/b.jpg").rename(tmp_path / "yolo/images/val/b.jpg")
    assert boxes_of(load_dataset(tmp_path / "yolo"))["b.jpg"] == []


def test_two_images_or_two_label_files_that_fit_equally_are_refused(tmp_path):
    for name in ("x/a.jpg", "y/a.jpg"):
        photo(tmp_path / name)
    coco(tmp_path / "new.json", {"a.jpg": BOX})
    with pytest.raises(InputError, match=r"x.a\.jpg or .*y.a\.jpg"):
        load_dataset(tmp_path)
    assert load_dataset(tmp_path, images=tmp_path / "y")[0].image == tmp_path / "y/a.jpg"
    coco(tmp_path / "old.json", {"a.jpg": []})
    with pytest.raises(InputError, match=r"new\.json.*old\.json has other boxes"):
        load_dataset(tmp_path, images=tmp_path / "y")


def test_labels_without_images_load_but_cannot_train(tmp_path):
    path = coco(tmp_path / "deep/er/still/a.json", {"a.jpg": BOX})
    assert kinds(load_dataset(path)) == ["no images"]
    for load in (load_training_data, load_evaluation_data):
        with pytest.raises(InputError, match=r"a\.jpg.*--images"):
            load(path)


@pytest.mark.parametrize(
    ("pattern", "places"),
    [
        ("{split}/{kind}", "train: ../A/images\nval: ../B/images\ntest: ../C/images"),
        ("{split}/{kind}", "train: C:\\sets\\pets\\A\\images\nval: /content/pets/B/images/"),
        ("{kind}/{split}", "path: ../datasets/pets\ntrain: images/A\nval: [images/B]\ntest:"),
        ("{kind}/{split}", "path: .\ntrain: first.txt\nval: second.txt"),
    ],
)
@pytest.mark.parametrize("path", [".", "data.yaml"])
def test_data_yaml(tmp_path, pattern, places, path):
    yolo(tmp_path, pattern, A="ab", B="a")
    photo(tmp_path / pattern.format(split="B", kind="images") / "b.jpg")
    write(tmp_path / "first.txt", "./images/A/a.jpg\n./images/A/b.jpg\n")
    write(tmp_path / "second.txt", "./images/B/a.jpg\n./images/B/b.jpg\n")
    write(tmp_path / "data.yaml", places + "\nnames: [cat]")
    train, val = load_training_data(tmp_path / path)
    assert [[len(record.boxes) for record in data] for data in (train, val)] == [[1, 1], [1, 0]]
    assert all("B" in record.image.relative_to(tmp_path).parts for record in val)


def test_a_data_yaml_apart_from_its_data(tmp_path):
    yolo(tmp_path / "datasets/pets", "{kind}/{split}", train="a", val="b")
    path = write(tmp_path / "configs/pets.yaml", "path: ../datasets/pets\ntrain: images/train\nnames: [cat]")
    for source in (path, path.parent):
        assert boxes_of(load_dataset(source)) == {"a.jpg": [("cat", 10, 20, 50, 60)]}


def test_darknet_lists(tmp_path):
    yolo(tmp_path, "obj", all="abc")
    write(tmp_path / "obj.names", "cat\n")
    write(tmp_path / "train.txt", "data/obj/a.jpg\ndata/obj/b.jpg\n")
    write(tmp_path / "valid.txt", "data/obj/c.jpg\n")
    train, val = load_training_data(write(tmp_path / "obj.data", "classes = 1\ntrain = data/train.txt\n"))
    assert (stems(train), stems(val), train.classes) == (["a", "b"], ["c"], ("cat",))


def test_tables_beside_xml_give_the_splits(tmp_path):
    labelled(tmp_path / "photos", "a", "b")
    photo(tmp_path / "photos/c.jpg")
    write(tmp_path / "train_labels.csv", "a.jpg,11,21,50,60,cat\n")
    write(tmp_path / "test_labels.csv", "b.jpg,11,21,50,60,cat\n")
    train = load_dataset(tmp_path, "train")
    assert (boxes_of(train), kinds(train)) == ({"a.jpg": [("cat", 10, 20, 50, 60)]}, ["no annotation"])


def test_a_folder_labelled_half_in_one_format_and_half_in_another(tmp_path):
    labelled(tmp_path, "a", "b")
    yolo(tmp_path, ".", all="c")
    write(tmp_path / "classes.txt", "cat")
    assert boxes_of(load_dataset(tmp_path)) == {f"{stem}.jpg": [("cat", 10, 20, 50, 60)] for stem in "abc"}


def test_litter_from_macos_and_windows(tmp_path):
    photo(tmp_path / unicodedata.normalize("NFD", "café.JPG"))
    voc(tmp_path / "café.xml", [(unicodedata.normalize("NFD", " café "), 11, 21, 50, 60)])
    for name in ("._café.xml", "._café.jpg", "__MACOSX/a.xml", ".DS_Store", "Thumbs.db", "desktop.ini"):
        write(tmp_path / name, b"\0\5\x16\7")
    voc(tmp_path / ".ipynb_checkpoints/café-checkpoint.xml")
    write(tmp_path / "run/history.csv", "epoch,loss\n1,0.5\n")
    (tmp_path / "loop").symlink_to(tmp_path)
    data = load_dataset(tmp_path)
    assert (len(data), data.classes, kinds(data)) == (1, ("café",), [])


def test_a_broken_file_stops_only_its_own_split(tmp_path):
    devkit(tmp_path, train="a", val="b", test="z")
    write(tmp_path / "Annotations/z.xml", "<annotation><obj")
    write(tmp_path / "settings.json", "{oops")
    assert kinds(load_training_data(tmp_path)[0]) == ["not read"]
    with pytest.raises(InputError, match=r"z\.xml"):
        load_evaluation_data(tmp_path)


def test_an_xml_file_of_no_bytes_is_background_and_reported(tmp_path):
    write(labelled(tmp_path, "a", "b") / "b.xml", "")
    data = load_dataset(tmp_path)
    assert (boxes_of(data)["b.jpg"], kinds(data)) == ([], ["empty file"])


def test_image_sets_that_name_folders(tmp_path):
    for camera, split in (("north", "train"), ("south", "test")):
        photo(tmp_path / f"JPEGImages/{camera}/1.jpg")
        voc(tmp_path / f"Annotations/{camera}/1.xml")
        write(tmp_path / f"ImageSets/Main/{split}.txt", f"{camera}/1\n")
    assert [record.image.parent.name for record in load_evaluation_data(tmp_path)] == ["south"]


def test_an_unrelated_folder_next_door_is_not_searched(tmp_path):
    photo(tmp_path / "holiday photos/a.jpg")
    assert kinds(load_dataset(voc(tmp_path / "labels/a.xml"))) == ["no images"]


def test_an_image_whose_rows_were_dealt_to_two_splits_is_not_trained_on(tmp_path):
    for name in "ab":
        photo(tmp_path / f"{name}.jpg")
    write(tmp_path / "train.csv", "a.jpg,1,1,9,9,cat\nb.jpg,1,1,9,9,cat\n")
    write(tmp_path / "test.csv", "b.jpg,20,20,40,40,cat\n")
    assert stems(load_training_data(tmp_path)[0]) == ["a"]
    assert boxes_of(load_evaluation_data(tmp_path)) == {"b.jpg": [("cat", 20, 20, 40, 40)]}


def test_a_copied_filename_does_not_take_another_files_image(tmp_path):
    for stem, name in (("a", "dog"), ("b", "owl")):
        voc(tmp_path / f"{stem}.xml", [(name, 1, 1, 9, 9)], filename="z.jpg")
    data = load_dataset(labelled(tmp_path, "z"))
    assert (boxes_of(data), kinds(data)) == ({"z.jpg": [("cat", 10, 20, 50, 60)]}, ["labelled twice"] * 2)
