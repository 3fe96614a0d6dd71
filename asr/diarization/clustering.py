"""Finding the speakers among embedded pieces of speech, and each piece's speaker. Thresholds are those of CAM++."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, compress, pairwise
from typing import NamedTuple

import numpy as np

from asr.diarization.models import unit
from asr.diarization.segmentation import FRAME_SECONDS

# A short piece's embedding is mostly noise. At this length, half of it is.
HALF_NOISE_SECONDS = 0.9
SAME_SPEAKER = 0.4  # the mean cosine between two clusters' pieces, corrected for their noise
NARROWBAND_LIKENESS = 0.24  # what a telephone line adds to it
HEARD_APART = 0.3  # what is taken off it if the segmentation always tells the two apart
SEED_SECONDS = 0.6  # shorter pieces found no speaker
FEWEST_SECONDS = 1.5  # of a speaker
# Laughter, noises and words such as "yes" make small clusters. One of this size is a speaker with no further proof.
LARGE_SHARE = 0.15
LARGE_SECONDS = 40.0
SENTENCE_SECONDS = 3.0  # a smaller one must once speak this long
SENTENCE_PAUSE_FRAMES = 60
ANSWERS_SECONDS = 6.0  # or have half that size, and say this much in all
SAME_CENTROID = (0.33, 0.53)  # the cosine at which the smallest cluster, and a large one, is part of a larger
BLOCK_CLUSTERS = 400  # clustered at once, which keeps time and memory linear
CONCENTRATION = 20.0  # from cosines to log-likelihoods
CHANGE_COST = 2.0  # in log-likelihood, of a change of speaker where the segmentation hears none
TRACE_OF_ANOTHER = 0.2  # a piece's cosine with another speaker, beyond what its own explains


@dataclass(frozen=True)
class Piece:
    """A short stretch in which one person speaks alone."""

    first: int  # frame
    stop: int
    local_speakers: dict[int, int]  # by window of the segmentation
    embedding: np.ndarray  # a unit vector, or zeros if the piece is too short for one
    is_narrowband: bool

    @property
    def seconds(self) -> float:
        return (self.stop - self.first) * FRAME_SECONDS

    @property
    def reliability(self) -> float:
        return _reliability(self.seconds)


class _Level(NamedTuple):
    """The clusters before a merge."""

    likeness: float  # of the two that merge
    clusters: list[list[Piece]]
    seconds: list[float]


@dataclass(frozen=True)
class Voice:
    """What some pieces have in common."""

    mean: np.ndarray  # of their embeddings, corrected for noise
    narrowband_share: float
    seconds: float

    @classmethod
    def of(cls, pieces: Sequence[Piece]) -> "Voice":
        seconds = _seconds(pieces)
        total = np.sum([piece.seconds / piece.reliability * piece.embedding for piece in pieces], axis=0)
        return cls(total / seconds, _seconds([piece for piece in pieces if piece.is_narrowband]) / seconds, seconds)

    def likeness(self, other: "Voice") -> float:
        return float(self.mean @ other.mean) - NARROWBAND_LIKENESS * self.narrowband_share * other.narrowband_share


def find_speakers(pieces: Sequence[Piece], fewest: int, most: int) -> np.ndarray:
    """Return the centroids of from `fewest` to `most` speakers, as far as there are pieces: [speakers, dimensions]."""
    embedded = _embedded(pieces)
    seeds = [piece for piece in embedded if piece.seconds >= SEED_SECONDS]
    clusters = [[piece] for piece in (seeds if len(seeds) >= fewest else embedded)]
    while len(clusters) > BLOCK_CLUSTERS:
        blocks = [clusters[first : first + BLOCK_CLUSTERS] for first in range(0, len(clusters), BLOCK_CLUSTERS)]
        clusters = [cluster for block in blocks for cluster in _agglomerate(block)[len(block) // 2].clusters]
    levels = _agglomerate(clusters)
    natural = next(index for index, level in enumerate(levels) if level.likeness < SAME_SPEAKER)
    speakers = _distinct(pieces, levels[natural].clusters)
    if not fewest <= len(speakers) <= most:
        speakers = _choose(levels, natural, speakers, min(max(len(speakers), fewest), most))
    labels = assign(pieces, _centroids(speakers))
    return _centroids([_embedded(compress(pieces, labels == label)) or own for label, own in enumerate(speakers)])


def assign(pieces: Sequence[Piece], centroids: np.ndarray) -> np.ndarray:
    """Return each piece's speaker. A doubtful piece stays with its neighbours, unless it was heard apart from them."""
    reliabilities = np.array([piece.reliability for piece in pieces])[:, None]
    cosines = np.array([piece.embedding for piece in pieces]) @ centroids.T  # [pieces, speakers]
    scores = CONCENTRATION * reliabilities / (1.2 - reliabilities**2) * cosines
    return viterbi(scores, [CHANGE_COST * _agreement(*pair) for pair in pairwise(pieces)])


def may_be_mixed(pieces: Sequence[Piece], centroids: np.ndarray) -> list[Piece]:
    """Return the pieces that may hold a change of speaker: those with a trace of another voice."""
    labels = assign(pieces, centroids)
    cosines = np.array([piece.embedding / piece.reliability for piece in pieces]) @ centroids.T  # [pieces, speakers]
    explained = np.take_along_axis(cosines, labels[:, None], 1) * (centroids @ centroids.T)[labels]
    return list(compress(pieces, (cosines - explained).max(1) > TRACE_OF_ANOTHER))


def viterbi(scores: np.ndarray, change_costs: Sequence[float]) -> np.ndarray:
    """Return the best label for each step, given [steps, labels] and what a change costs after each step."""
    totals = scores.copy()
    for step, cost in enumerate(change_costs):
        totals[step + 1] += np.maximum(totals[step] - totals[step].max(), -cost)
    labels = totals.argmax(1)
    for step in reversed(range(len(change_costs))):
        if totals[step, labels[step + 1]] >= totals[step].max() - change_costs[step]:
            labels[step] = labels[step + 1]
    return labels


def _distinct(pieces: Sequence[Piece], clusters: list[list[Piece]]) -> list[list[Piece]]:
    """Return the clusters that are speakers, largest first. The smaller one is, the more it must differ from those."""
    largest, *others = sorted(clusters, key=_seconds, reverse=True)
    candidates = [largest, *(cluster for cluster in others if _seconds(cluster) >= FEWEST_SECONDS)]
    labels = assign(pieces, _centroids(candidates))
    # Among many speakers none has a large share, so half of the largest is large too.
    large_seconds = min(LARGE_SECONDS, LARGE_SHARE * _seconds(pieces), _seconds(largest) / 2)
    # The segmentation tells similar voices apart, but also one voice that changes, so it counts for half.
    together, apart = _shared_windows(candidates)
    large_limits = SAME_CENTROID[1] + HEARD_APART / 2 * apart / (together + 1)
    speakers = {0: largest}
    for label, cluster in enumerate(candidates[1:], 1):
        own = list(compress(pieces, labels == label))
        size = _seconds(own) / large_seconds
        gives_answers = size >= 0.5 and _seconds(own) >= ANSWERS_SECONDS
        limits = SAME_CENTROID[0] + min(size, 1) * (large_limits[label] - SAME_CENTROID[0])
        is_distinct = all(_cosine(cluster, speaker) < limits[other] for other, speaker in speakers.items())
        if is_distinct and (size >= 1 or gives_answers or _longest_speech_seconds(own) >= SENTENCE_SECONDS):
            speakers[label] = cluster
    return list(speakers.values())


def _cosine(one: Sequence[Piece], other: Sequence[Piece]) -> float:
    """Return the cosine between two clusters' centroids, corrected for their noise and for a telephone line."""
    cosine = np.dot(*_centroids([one, other])) / (_reliability(_seconds(one)) * _reliability(_seconds(other)))
    line = NARROWBAND_LIKENESS * Voice.of(one).narrowband_share * Voice.of(other).narrowband_share
    return float(cosine - line)


def _longest_speech_seconds(pieces: Sequence[Piece]) -> float:
    """Return the most that the pieces say with no long pause."""
    longest = seconds = 0.0
    stop = 0
    for piece in pieces:
        seconds = piece.seconds + (seconds if piece.first - stop < SENTENCE_PAUSE_FRAMES else 0)
        longest, stop = max(longest, seconds), piece.stop
    return longest


def _choose(levels: list[_Level], natural: int, found: list[list[Piece]], count: int) -> list[list[Piece]]:
    """Return `count` clusters, though another number was `found`: the largest of whichever level fits best."""
    counts = [sum(seconds >= FEWEST_SECONDS for seconds in level.seconds) for level in levels]
    fitting = [index for index in range(len(levels)) if counts[index] == count]
    enough_clusters = min(natural, max(0, len(levels) - count))
    nearest = min(fitting, key=lambda index: abs(index - natural), default=enough_clusters)
    # Going on to merge can join two people and spare a splinter, so the nearest level is not always the best.
    rivals = [
        sorted(levels[index].clusters, key=_seconds, reverse=True)[:count] for index in (nearest, enough_clusters)
    ]
    return max([*rivals, found[:count]], key=lambda rival: (len(rival), _fit(levels[-1].clusters[0], rival)))


def _fit(pieces: Sequence[Piece], clusters: Sequence[Sequence[Piece]]) -> float:
    """Return the sum of each piece's cosine with the nearest of the clusters, weighted by its seconds."""
    weighted = np.array([piece.seconds * piece.embedding for piece in pieces])
    return float((weighted @ _centroids(clusters).T).max(1).sum())


def _centroids(clusters: Sequence[Sequence[Piece]]) -> np.ndarray:
    return unit(np.array([np.sum([piece.seconds * piece.embedding for piece in own], axis=0) for own in clusters]))


def _agreement(one: Piece, other: Piece) -> float:
    """Return the share of the windows around both pieces that hear one speaker in them."""
    windows = one.local_speakers.keys() & other.local_speakers.keys()
    return sum(one.local_speakers[window] == other.local_speakers[window] for window in windows) / max(1, len(windows))


def _reliability(seconds: float) -> float:
    """Return the expected cosine between the embedding of so much speech and that of a long recording."""
    return (seconds / (seconds + HALF_NOISE_SECONDS)) ** 0.5


def _embedded(pieces: Iterable[Piece]) -> list[Piece]:
    return [piece for piece in pieces if piece.embedding.any()]


def _seconds(pieces: Iterable[Piece]) -> float:
    return sum(piece.seconds for piece in pieces)


def _agglomerate(clusters: list[list[Piece]]) -> list[_Level]:
    """Merge by average linkage until one cluster is left, and return every level on the way."""
    voices = [Voice.of(cluster) for cluster in clusters]
    seconds = np.array([voice.seconds for voice in voices])
    means, shares = np.array([voice.mean for voice in voices]), [voice.narrowband_share for voice in voices]
    # Sums over the pairs of pieces, so that a merge only adds rows: [3, clusters, clusters].
    likeness = means @ means.T - NARROWBAND_LIKENESS * np.outer(shares, shares)
    sums = np.stack([likeness * np.outer(seconds, seconds), *_shared_windows(clusters)])

    def similarities_of(index: int) -> np.ndarray:
        likeness, together, apart = sums[:, index]
        return likeness / (seconds[index] * seconds) - HEARD_APART * apart / (together + 1)

    similarities = np.array([similarities_of(index) for index in range(len(clusters))])
    np.fill_diagonal(similarities, -np.inf)
    remaining, levels = dict(enumerate(clusters)), []
    while True:
        kept, merged = divmod(int(similarities.argmax()), len(clusters))
        levels.append(_Level(similarities[kept, merged], list(remaining.values()), seconds[list(remaining)].tolist()))
        if len(remaining) == 1:
            return levels
        remaining[kept] = remaining[kept] + remaining.pop(merged)
        seconds[kept] += seconds[merged]
        sums[:, kept] += sums[:, merged]
        sums[:, :, kept] += sums[:, :, merged]
        similarities[merged] = similarities[:, merged] = -np.inf
        row = np.where(np.isfinite(similarities[kept]), similarities_of(kept), -np.inf)
        similarities[kept] = similarities[:, kept] = row


def _shared_windows(clusters: list[list[Piece]]) -> np.ndarray:
    """Count the pairs of pieces that share a window, and those of them that it hears apart: [2, clusters, clusters]."""
    by_window: dict[int, list[tuple[int, int]]] = {}
    for index, cluster in enumerate(clusters):
        for piece in cluster:
            for window, speaker in piece.local_speakers.items():
                by_window.setdefault(window, []).append((index, speaker))
    counts = np.zeros((2, len(clusters), len(clusters)))
    for members in by_window.values():
        for (one, one_speaker), (other, other_speaker) in combinations(members, 2):
            counts[:, one, other] += 1, one_speaker != other_speaker
    return counts + counts.transpose(0, 2, 1)
