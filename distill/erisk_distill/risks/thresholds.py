"""Fits a bundle's thresholds to labelled subjects, without retraining."""

import dataclasses

from erisk_edge.corpora.types import Corpus
from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import Bundle, Risk
from erisk_edge.inference.sessions import Encoder, RecurrentScorer

from .decisions import build_label_matrix
from .recipe import Decision
from .stopping import Rule, fit_rule
from .trainer import encode_corpus

MIN_SUBJECT_COUNT = 5  # per class


def fit_thresholds(bundle: Bundle, corpus: Corpus, decision: Decision) -> list[Risk]:
    """Skip risks with too few subjects. Never raise the threshold or `min_messages` of an acute risk."""
    risks, scorer = list(bundle.manifest.risks), RecurrentScorer(bundle)
    corpus = dataclasses.replace(corpus, subjects=[subject for subject in corpus.subjects if subject.messages])
    encoder = Encoder(bundle)
    features = encode_corpus(corpus, lambda texts: scorer.append_ngram_features(texts, encoder(texts))).values()
    triggers = [scorer.score_sequence(rows.numpy())[:, -len(risks) :] for rows in features]
    fitted = False
    for index, risk in enumerate(risks):
        gold = build_label_matrix(corpus, [corpus.labels.index(risk.name)] if risk.name in corpus.labels else [])
        if min(gold.sum(), (~gold).sum()) >= MIN_SUBJECT_COUNT:
            rule, fitted = fit_rule([rows[:, [index]] for rows in triggers], gold, decision, risk.acute), True
            if risk.acute:
                rule = Rule(min(rule.threshold, risk.threshold), risk.min_messages)
            risks[index] = rule.build_risk(risk.name, risk.acute)
    if not fitted:
        names = ", ".join(risk.name for risk in risks)
        raise InputError(f"fitting needs {MIN_SUBJECT_COUNT} positive and negative subjects for one of {names}")
    return risks
