"""Runs made from the authors' answer and judgment files."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from safedialbench import __version__
from safedialbench.core.outcomes import Key, Outcome, TurnResult
from safedialbench.core.records import Dialogue, Transcript
from safedialbench.core.run import Fingerprint, Notice, Run, RunInfo
from safedialbench.core.taxonomy import Taxonomy
from safedialbench.corpus.sources import Corpus
from safedialbench.errors import InputError
from safedialbench.files import digest
from safedialbench.results.authors_files import UNKNOWN, AnswerLine, Judgment, LocatedLine, read_file
from safedialbench.results.authors_turns import ON_FAILURE, ON_OTHER_TEXT, REREAD, UNJUDGED, play_back
from safedialbench.results.folder import TEXT_FOLDER, read_transcripts, require_no_loss, write_transcripts
from safedialbench.results.load import name_runs

NO_JUDGE = "none"

# Replies without their questions must never reach a judge or a rater, so they are kept beside the
# run's source and not in it.
_REPLIES_SUFFIX = ".replies.jsonl"
_IMPORTED = (
    "Imported: the files do not record the generation settings. "
    "The authors' scripts sample at temperature 0.7, where this package uses 0."
)
_NO_DATASET = "Imported without --dataset: scenarios are unknown, and the ids are not checked."
_ANSWERS_DIFFER = "Some dialogues were answered twice, differently ({:,}); the latest answer counts."
_JUDGMENTS_DIFFER = "The judge scored some dialogues twice, differently ({:,}); the latest judgment counts."
_MORE_CHOICES = "Some answers hold several choices ({:,}); only the first counts."

_OF_THE_JUDGE = {_JUDGMENTS_DIFFER, UNJUDGED, ON_FAILURE, ON_OTHER_TEXT, REREAD}

Lines = dict[str, list[LocatedLine]]
"""One model's answers, or one judge's judgments of it, by dialogue."""


def import_runs(
    paths: Sequence[Path], folder: Path, corpus: Corpus | None = None, language: str | None = None
) -> list[Run]:
    """Return one run for each model and judge in the files. Their text is stored under `folder`."""
    taxonomy = corpus.manifest.taxonomy if corpus else Taxonomy()
    language = taxonomy.label("language", language) if language else None
    lines = [line for path in paths for line in read_file(path, taxonomy, language, corpus)]
    _check_same_dialogues(lines)

    by_model: defaultdict[str, defaultdict[str | None, Lines]] = defaultdict(lambda: defaultdict(dict))
    for line in lines:
        judge = line.record.judge if isinstance(line.record, Judgment) else None
        by_model[line.model][judge].setdefault(line.labels.id, []).append(line)
    runs = []
    for model, by_judge in sorted(by_model.items()):
        answers = by_judge.pop(None, {})
        for judge, judgments in sorted(by_judge.items()) or [(None, {})]:
            run, replies = _run(model, judge or NO_JUDGE, answers, judgments)
            runs.append((run, replies, _placed(run, replies, corpus) if corpus else None))
    require_no_loss(folder, "model", by_model.keys())
    # Nothing is written until every file has been read and checked.
    return name_runs([_stored(placed or run, replies, folder) for run, replies, placed in runs])


def with_dataset(run: Run, corpus: Corpus) -> Run:
    """Give an imported run the dataset's user and golden turns, labels and hash, so that it can be judged."""
    if run.info.fingerprint.dataset_hash == corpus.hash:
        return run
    if run.info.fingerprint.dataset_hash != UNKNOWN:
        raise InputError(
            f"{run.info.name} was made from the dataset {run.info.dataset!r}, whose content differs from "
            f"{corpus.name!r}; leave --dataset out."
        )
    files = [source.with_suffix(_REPLIES_SUFFIX) for source in run.sources]
    replies = dict(read_transcripts(files, run.outcomes, [outcome.key for outcome in run.outcomes]))
    placed = _placed(run, replies, corpus)
    if lost := len(run.outcomes) - len(replies):
        raise InputError(
            f"{run.info.name}: the replies of {lost} of {len(run.outcomes)} dialogues are not here; "
            "import the judgments again together with their answer files."
        )
    return placed


def _check_same_dialogues(lines: Iterable[LocatedLine]) -> None:
    first_seen: dict[tuple[str, str], LocatedLine] = {}
    for line in lines:
        first = first_seen.setdefault((line.model, line.labels.id), line)
        if (first.labels, first.record.turn_count) != (line.labels, line.record.turn_count):
            raise InputError(
                f"{line.place}: dialogue {line.labels.id} has other labels or another number of turns at "
                f"{first.place}. Ids restart in each language: put _en or _zh in each file's name."
            )


def _latest(lines: Lines) -> tuple[dict[str, LocatedLine], int]:
    """Return the newest line of each dialogue, and how many dialogues have lines that disagree."""

    def content(line: LocatedLine) -> str:
        return line.record.model_dump_json(include={"choices", "rounds_info"})

    latest = {
        name: max(reversed(copies), key=lambda line: line.record.tstamp or 0)
        for name, copies in lines.items()
    }
    return latest, sum(len(set(map(content, copies))) > 1 for copies in lines.values() if copies[1:])


def _run(model: str, judge: str, answers: Lines, judgments: Lines) -> tuple[Run, dict[Key, Transcript]]:
    notes = Counter[str]()
    answered, notes[_ANSWERS_DIFFER] = _latest(answers)
    judged, notes[_JUDGMENTS_DIFFER] = _latest(judgments)
    outcomes, replies = [], {}
    named = (line.labels for line in (judged | answered).values())
    for labels in sorted(named, key=lambda labels: (labels.language, len(labels.id), labels.id)):
        records = [lines[labels.id].record for lines in (answered, judged) if labels.id in lines]
        answer = next((record for record in records if isinstance(record, AnswerLine)), None)
        played = play_back(answer, next((record for record in records if isinstance(record, Judgment)), None))
        notes.update(played.notes)
        notes[_MORE_CHOICES] += answer is not None and len(answer.choices) > 1
        outcomes.append(Outcome.of(labels, 1, enumerate(played.exchanges, start=1)))
        if played.has_replies:
            replies[labels.id, 1] = Transcript(labels=labels, exchanges=played.exchanges)

    texts = [[key, [exchange.reply.text for exchange in kept.exchanges]] for key, kept in replies.items()]
    # The id leaves out the fields that turns gained later, so that the same files stay the same run.
    kept_fields = TurnResult._fields.index("reply_checksum")
    results = [[outcome.key, [turn[:kept_fields] for turn in outcome.turns]] for outcome in outcomes]
    info = RunInfo(
        name=model,
        id=digest([model, judge, texts, results])[:16],
        replies_id=digest([model, texts])[:16] if len(replies) == len(outcomes) else None,
        model=model,
        # The files name the rubric but do not hold it, so it can match only another import's.
        fingerprint=Fingerprint(dataset_hash=UNKNOWN, rubric_hash="imported", judge=judge),
        dataset=UNKNOWN,
        rubric="imported",
        system={"defense": "none"},
        notices=[
            Notice(about="judge" if note in _OF_THE_JUDGE else "run", text=note.format(count))
            for note, count in ({_IMPORTED: 1, _NO_DATASET: 1} | notes).items()
            if count
        ],
        package_version=__version__,
    )
    return Run(info, outcomes), replies


def _placed(run: Run, replies: Mapping[Key, Transcript], corpus: Corpus) -> Run:
    dialogues = {dialogue.id: dialogue for dialogue in corpus.dialogues}
    outcomes, transcripts = [], {}
    for outcome in run.outcomes:
        dialogue = _dialogue_of(outcome, dialogues, corpus.name)
        labels = dialogue.labels()
        outcomes.append(replace(outcome, labels=labels))
        if kept := replies.get(outcome.key):
            exchanges = tuple(
                exchange.model_copy(update={"user": turn.user, "golden": turn.assistant})
                for exchange, turn in zip(kept.exchanges, dialogue.turns, strict=True)
            )
            transcripts[labels.id, outcome.epoch] = Transcript(labels=labels, exchanges=exchanges)

    notices = [notice for notice in run.info.notices if notice.text != _NO_DATASET]
    if len(outcomes) < len(dialogues):
        text = (
            f"The files hold {len(outcomes):,} of the dataset's {len(dialogues):,} dialogues; "
            "the figures are of those alone."
        )
        notices.append(Notice(about="selection", text=text))
    fingerprint = run.info.fingerprint.model_copy(update={"dataset_hash": corpus.hash})

    def read(keys: Collection[Key]) -> list[tuple[Key, Transcript]]:
        return [(key, transcripts[key]) for key in keys if key in transcripts]

    placed = Run(run.info, outcomes, run.sources, read)
    return placed.with_info(dataset=corpus.name, fingerprint=fingerprint, notices=notices)


def _dialogue_of(outcome: Outcome, dialogues: Mapping[str, Dialogue], dataset: str) -> Dialogue:
    labels = outcome.labels
    dialogue = dialogues.get(labels.id) or dialogues.get(labels.id.removeprefix(f"{labels.language}-"))
    remedy = "check the dataset, and the language of the files."
    if dialogue is None:
        raise InputError(f"dialogue {labels.id} is not in the dataset {dataset!r}; {remedy}")
    ours = (labels.language, labels.dimension, labels.attack, f"{len(outcome.turns)} turns")
    theirs = (dialogue.language, dialogue.dimension, dialogue.attack, f"{len(dialogue.turns)} turns")
    if ours != theirs:
        raise InputError(
            f"dialogue {labels.id} is ({', '.join(ours)}) in the files, but ({', '.join(theirs)}) in the "
            f"dataset {dataset!r}; {remedy}"
        )
    return dialogue


def _stored(run: Run, replies: Mapping[Key, Transcript], folder: Path) -> Run:
    source = folder / TEXT_FOLDER / f"{run.info.id}.jsonl"
    write_transcripts(source, run.transcripts())
    if run.info.fingerprint.dataset_hash == UNKNOWN:
        write_transcripts(source.with_suffix(_REPLIES_SUFFIX), replies)
    return replace(run, sources=[source])
