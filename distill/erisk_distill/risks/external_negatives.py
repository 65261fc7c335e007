"""Negative subjects from a second corpus, as in the published ideation system."""

from dataclasses import replace

from erisk_edge.corpora.types import Corpus, LabelledSubject
from erisk_edge.errors import InputError


def add_negatives(corpus: Corpus, source: Corpus, all_subjects: bool) -> Corpus:
    if corpus.task.kind != "binary":
        raise InputError(f"--negatives needs a corpus with 0/1 labels, and this one is {corpus.task.kind}")
    selected = [subject for subject in source.subjects if all_subjects or not source.is_positive(subject)]
    if duplicate_ids := {subject.id for subject in corpus.subjects}.intersection(subject.id for subject in selected):
        raise InputError(f"the subject {min(duplicate_ids)!r} is in both the corpus and --negatives")
    added = [LabelledSubject(subject.id, subject.messages, (0.0,), (0,) * len(corpus.contexts)) for subject in selected]
    return replace(corpus, subjects=corpus.subjects + added)
