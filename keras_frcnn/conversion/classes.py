"""Names for a torchvision detector's outputs, of which the first is the background."""

import logging
from collections.abc import Sequence

from keras_frcnn.errors import InputError

logger = logging.getLogger(__name__)

UNUSED = "N/A"

# By category id, from 1. Ten ids were never labelled.
_COCO = (  # noqa: SIM905
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,N/A,stop sign,"
    "parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,N/A,backpack,umbrella,N/A,"
    "N/A,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,"
    "surfboard,tennis racket,bottle,N/A,wine glass,cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,"
    "broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,potted plant,bed,N/A,dining table,N/A,N/A,toilet,"
    "N/A,tv,laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,refrigerator,N/A,book,clock,"
    "vase,scissors,teddy bear,hair drier,toothbrush"
).split(",")


def name_outputs(count: int, classes: Sequence[str] | None) -> dict[int, str]:
    """The name of each of `count` outputs that stands for a class, by torchvision's label."""
    if classes is None and count == 1 + len(_COCO):
        logger.info("The checkpoint has COCO's %d outputs, so it gets COCO's class names.", count)
        classes = _COCO
    elif classes is None:
        logger.warning(
            "A checkpoint holds no class names. With none given, they are its labels, 1 to %d.", count - 1
        )
        classes = [str(label) for label in range(1, count)]
    elif isinstance(classes, str):
        raise InputError(f"classes must be a list of names, not the text {classes!r}.")
    names = [str(name) for name in classes]
    # One name too many is as likely a mistake as a name for the background, unless it says so.
    if names and names[0].strip("_ ").lower() in ("background", "bg"):
        names = names[1:]
    if len(names) != count - 1:
        raise InputError(
            f"The checkpoint has labels 1 to {count - 1}, but got {len(names)} class names. "
            f"Leave out the background, and write {UNUSED} for a label that is not used."
        )
    return {label: name for label, name in enumerate(names, start=1) if name != UNUSED}
