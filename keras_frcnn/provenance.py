"""Which photos a model trained on, told by their content, so that moved and renamed folders still match.

provenance = Provenance().after_training(training, validation)   # Data sets, or any records.
provenance = provenance.after_training(more)                     # It adds up, with or without validation.
provenance.has_trained_on(record.digest())                       # True, False, or None for "cannot tell".

config["provenance"] = provenance.to_json()                      # In a model's file.
facts["provenance"] = provenance.for_export().to_json()          # In an export.
provenance = Provenance.from_json(config.get("provenance"))      # None for a file that has none.
"""

import base64
import functools
import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

from keras_frcnn.errors import InputError

DIGEST_SIZE = 8
_SETS = ("trained", "aliases", "spared", "lots")


class Photo(Protocol):
    """What is asked of a record. Both results have DIGEST_SIZE bytes."""

    def digest(self) -> bytes: ...

    def alias(self) -> bytes: ...


@dataclass(frozen=True, repr=False)
class Provenance:
    """What is known of a model's training photos. `Provenance()` is that of a model that has seen none.

    Args:
        trained: The digest of each training photo's file.
        aliases: A digest of each training photo's name and boxes, which outlasts saving the photo anew.
        spared: The digest of each photo that was kept for validation, and that no recorded run trained on.
        lots: For each training run, one digest of all its photos together.
        total: One digest of all the training photos together. Empty where some are unknown.
    """

    trained: frozenset[bytes] = frozenset()
    aliases: frozenset[bytes] = frozenset()
    spared: frozenset[bytes] = frozenset()
    lots: frozenset[bytes] = frozenset()
    total: bytes = hashlib.sha256().digest()[:DIGEST_SIZE]

    def __repr__(self) -> str:
        return f"Provenance({len(self.trained)} photos trained on, {len(self.spared)} spared)"

    @classmethod
    def unknown(cls) -> Provenance:
        """That of a model that was trained on photos of which it kept no record."""
        return cls(total=b"")

    @functools.cached_property
    def is_complete(self) -> bool:
        """Whether `trained` lists every photo that the model trained on."""
        return self.total == _together(self.trained)

    def has_trained_on(self, digest: bytes) -> bool | None:
        """Whether the model trained on the photo with this digest; None where it cannot tell."""
        if digest in self.trained:
            return True
        return False if self.is_complete or (self.total and digest in self.spared) else None

    def after_training(self, training: Iterable[Photo], validation: Iterable[Photo] = ()) -> Provenance:
        """This record with one more training run added. Adding the same run again changes nothing.

        Args:
            training: The photos that the run trains on.
            validation: The photos that it only scores.
        """
        photos = list(training)
        lot = frozenset(photo.digest() for photo in photos)
        trained = self.trained | lot
        spared = {photo.digest() for photo in validation}
        return Provenance(
            trained,
            self.aliases | {photo.alias() for photo in photos},
            (self.spared | spared) - trained,
            self.lots | ({_together(lot)} if len(lot) > 1 else set()),
            _together(trained) if self.is_complete else b"",
        )

    def after_unknown_training(self) -> Provenance:
        """This record after a run on photos that cannot be listed, such as arrays or a user's own batches."""
        return replace(self, total=b"")

    def for_export(self) -> Provenance:
        """The record without anything that identifies a training photo.

        The digests of whole sets stay, which only someone who has every photo of the set can match.
        """
        total = bytes(DIGEST_SIZE) if self.total and len(self.trained) == 1 else self.total
        return Provenance(spared=self.spared, lots=self.lots, total=total)

    def recognizing(self, candidates: Iterable[Collection[bytes]]) -> Provenance:
        """An export's record, filled in again from those sets of digests that it trained on as a whole.

        Args:
            candidates: Guesses at a run's training photos, such as a folder's training split.
        """
        known = self.lots | {self.total}
        found = [candidate for candidate in candidates if _together(candidate) in known]
        return replace(self, trained=self.trained.union(*found))

    def to_json(self) -> dict[str, str]:
        """A dict of texts, with about 22 characters for each training photo."""
        packed = {name: b"".join(sorted(getattr(self, name))) for name in _SETS} | {"total": self.total}
        return {name: base64.b64encode(value).decode() for name, value in packed.items()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any] | None) -> Provenance | None:
        """The inverse of `to_json`. None, as from a file that has no record, gives None."""
        if saved is None:
            return None
        try:
            packed = {name: base64.b64decode(saved[name], validate=True) for name in (*_SETS, "total")}
        except KeyError, TypeError, ValueError:
            raise InputError("The model's record of its training photos is damaged") from None
        return cls(**{name: _unpacked(packed[name]) for name in _SETS}, total=packed["total"])


def short_digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:DIGEST_SIZE]


def _together(digests: Collection[bytes]) -> bytes:
    return short_digest(b"".join(sorted(set(digests))))


def _unpacked(packed: bytes) -> frozenset[bytes]:
    return frozenset(packed[start : start + DIGEST_SIZE] for start in range(0, len(packed), DIGEST_SIZE))
