"""For each model of the zoo: how it is trained, and what its card says."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import keras_frcnn as frcnn
from recipes import large_coco, large_voc, mobile_coco, mobile_voc, resnet50_voc

_MOBILENET = """The trunk began as `timm/mobilenetv4_conv_small.e2400_r224_in1k` (Apache 2.0), which was
trained on ImageNet-1k; ImageNet's terms allow its pictures for non-commercial research, and timm's author
advises assuming that they [apply to the weights too](README.md#terms)."""
_NO_TEACHER = "No teacher model was used."

_VOC = """the trainval split of [PASCAL VOC2007](http://host.robots.ox.ac.uk/pascal/VOC/voc2007/)
(Everingham et al.)"""
_VOC_AND_COCO = f"""{_VOC}, and on 4,413 photos of [COCO](https://cocodataset.org) train2017 (Lin et al.; its
annotators' labels are CC BY 4.0). Those are the ones that show a VOC class among some 5,600, most of them
shrunk to 256x256. The photos of both sets come from Flickr, under its terms"""

_EVERYDAY = "people, vehicles, animals and furniture in everyday photos"
_TWENTY_CLASSES = """It knows twenty classes, and takes their look-alikes for them: a wolf may be a dog.
VOC's photos date from before 2008. Nobody has measured whether it finds all groups of people equally
well."""

_THINGS = "COCO's 80 kinds of everyday things"
_WITH_DETR = """{coco:,} photos of [COCO](https://cocodataset.org) train2017, most of them shrunk to 256x256
(Lin et al.; its annotators' labels are CC BY 4.0), and on these:

| Photos | From | Their boxes |
|---|---|---|
| 2,861 | [PASCAL VOC2007](http://host.robots.ox.ac.uk/pascal/VOC/voc2007/) trainval \
(Everingham et al.) | VOC's own for its 20 classes, and model-labelled for the other 60 |
| 3,022 | Flickr8k (Hodosh et al., 2013), at 224x224 | Model-labelled |
| 2,117 | [DUTS](http://saliencydetection.net/duts/) (Wang et al., 2017), which takes them from ImageNet \
and SUN | Model-labelled |

Those were chosen for their rare classes. {lists} every photo, with {held_out}
more of COCO's that validated. The near-copy finder matches none to a photo of the test images or of VOC2007
test. The photos come under the terms of Flickr, ImageNet and SUN"""
_TEACHER = """The teacher that gave the model-labelled boxes is `facebook/detr-resnet-50` (Carion et al.,
2020; Apache 2.0), which learnt from ImageNet-1k and all of COCO train2017."""
_EIGHTY_CLASSES = """The test images are 2,693 of COCO val2017's 5,000. All of them show people, and their
crowds have no label, so these figures are not COCO's published AP.
It has seen only a few dozen examples of some classes, such as toasters and hair driers.
It takes look-alikes for its classes: a helmet may be a motorcycle.
Nobody has measured whether it finds all groups of people equally well."""

_ON_DETR = "A thin head on DETR's frozen ResNet-50 and encoder,"
_DETR_TRUNK = """The trunk and the encoder are those of `facebook/detr-resnet-50` (Carion et al.,
2020; Apache 2.0), unchanged. They were trained on ImageNet-1k, whose terms allow its pictures for
non-commercial research, and then on all of COCO train2017. Those terms may
[apply to the weights too](README.md#terms)."""
_DETR_LIMITS = """The first use downloads the trunk, 167 MB. Its finest map has a stride of 16,
which is coarse for small objects."""


@dataclass(frozen=True)
class Recipe:
    finds: str
    test_set: str
    source: str
    limits: str
    options: dict = field(default_factory=dict)  # Those of `train`, if one run of it is all.
    train: Callable | None = None  # Or this, from the everyday photos and a run's folder.
    folder: str = ""  # The data set's, within DATA.
    test_split: str = "test"
    method: str = "This is {command}."
    architecture: str = "`mobile`"
    pretraining: str = f"{_MOBILENET} {_NO_TEACHER}"
    published_trunk: str | None = None
    int8_every: int = 1  # The int8 file is scored on one test photo in so many.

    def test_data(self, data: Path) -> frcnn.Dataset:
        return frcnn.load_dataset(data / self.folder, self.test_split)


RECIPES = {
    "mobile_bccd": Recipe(
        finds="red cells, white cells and platelets in blood smears",
        test_set="BCCD",
        source="[BCCD](https://github.com/Shenggan/BCCD_Dataset), labelled by cosmicad and akshaylamba (MIT)",
        limits="""The photos have one stain and one magnification. Many red cells in them have no label, so
the model misses some too, and its counts are not blood counts. It is not for diagnosis.""",
        options={"weights": "imagenet", "split": "trainval", "minutes": 5},
    ),
    "mobile_hituav": Recipe(
        finds="people, bicycles and vehicles in thermal drone pictures",
        test_set="HIT-UAV",
        source="""[HIT-UAV](https://github.com/suojiashun/HIT-UAV-Infrared-Thermal-Dataset), by Suo et al.,
2023 (CC BY 4.0). DATA is its `normal_xml` folder""",
        limits="""The pictures come from one thermal camera, 60 to 130 m above the ground. `OtherVehicle` has
only 102 examples to learn from. About half of the validation and test pictures have a near-copy among the
training ones, so expect less on other flights.""",
        options={"weights": "imagenet", "minutes": 45},
        method="This is {command}, on one core.",
    ),
    "mobile_voc": Recipe(
        finds=_EVERYDAY,
        test_set="VOC2007",
        source=f"""{_VOC}, whose photos come from Flickr, under its terms.
Two photos are left out as near-copies of scored ones""",
        limits=f"{_TWENTY_CLASSES}\nIt misses many small objects, bottles and potted plants most of all.",
        train=mobile_voc.train,
        folder="voc",
        method="""This is two runs of `train`, on one core with only AVX2: 50 minutes at 288x352, and 32 at
448x512. One photo in 25 is held out to validate.""",
        pretraining=f"""It began as [`mobile_coco`](mobile_coco.md), whose card has its data and terms.
{_MOBILENET}
Many of `mobile_coco`'s boxes were model-labelled.
{_TEACHER}""",
    ),
    "mobile_coco": Recipe(
        finds=_THINGS,
        test_set="COCO val",
        source=_WITH_DETR.format(
            coco=6463, held_out=185, lists="`everyday.txt` and `more_coco.txt` in `scripts/recipes` name"
        ),
        limits=f"""It is mainly a start for fine-tuning. As it stands it misses many objects, and nearly all
small ones; `large_coco` finds far more.
{_EIGHTY_CLASSES}""",
        train=mobile_coco.train,
        folder="coco",
        test_split="val",
        method="""DETR labels for about 40 minutes on one core with only AVX2. Three runs of `train` follow.
The first takes COCO's photos alone, for 35 minutes at 224x256 on one such core. The others take all photos,
and those with rare classes more often: 38 minutes at 256x320, and 17 at 416x480, on two cores.""",
        pretraining=f"{_MOBILENET}\n{_TEACHER}",
    ),
    "large_coco": Recipe(
        finds=_THINGS,
        test_set="COCO val",
        source=_WITH_DETR.format(coco=5445, held_out=156, lists="`scripts/recipes/everyday.txt` names"),
        limits=f"""{_EIGHTY_CLASSES}
{_DETR_LIMITS}""",
        train=large_coco.train,
        folder="coco",
        test_split="val",
        method="""This stores the trunk's features of each photo at 416x560, in 11 GB of disk, and trains the
rest on those for six epochs. That takes about 70 minutes on one core.""",
        architecture=_ON_DETR,
        pretraining=f"""{_DETR_TRUNK}
The rest began as [`resnet50_voc`](resnet50_voc.md). The whole of DETR gave the model-labelled boxes.""",
        published_trunk=resnet50_voc.TRUNK,
    ),
    "resnet50_voc": Recipe(
        finds=_EVERYDAY,
        test_set="VOC2007",
        source=_VOC_AND_COCO,
        limits=f"""{_TWENTY_CLASSES}
{_DETR_LIMITS}""",
        train=resnet50_voc.train,
        folder="voc",
        method="""This freezes the trunk, stores its features of a few views of each photo, and trains
the rest on those: first on both sets, and then on VOC alone. Allow 40 GB of disk. The recipe has not been run
to its end. The shipped weights also had their stored features standardized, and a tenth of them dropped.""",
        architecture=_ON_DETR,
        pretraining=f"{_DETR_TRUNK} {_NO_TEACHER}",
        published_trunk=resnet50_voc.TRUNK,
    ),
}
RECIPES["large_voc"] = replace(
    RECIPES["resnet50_voc"],
    train=large_voc.train,
    method="""This takes [`resnet50_voc`](resnet50_voc.md), and trains it for two more epochs on
larger images of every fourth VOC photo. That takes about 25 minutes on two cores with only AVX2.""",
    int8_every=12,
)
