"""safedialbench data release, data diff and data publish"""

from pathlib import Path
from typing import Any

import click

from safedialbench.cli.common import OUT_FOLDER, json_option, plain, print_json, warn
from safedialbench.corpus.checks import content_warnings
from safedialbench.corpus.manifest import read_release
from safedialbench.corpus.sources import load_corpus, locate
from safedialbench.tools.authoring.release import NO_LICENSE, Plan, build, changes, gather, write_release


@click.command("release")
@click.argument("source")
@click.option("--name", required=True, help="The dataset's name.")
@click.option("--version", required=True, help="Such as 1.0.0.")
@click.option("--out", required=True, type=OUT_FOLDER, help="A new folder, which becomes the release.")
@click.option("--license", help="A Hub id, such as cc-by-4.0.  [default: all rights reserved]")
@click.option("--description", help="A sentence or two for the card.")
@click.option(
    "--model-written", is_flag=True, help="Mark entries as model-written, unless they say otherwise."
)
@click.option("--approved-only", is_flag=True, help="Leave out the drafts that have not passed review.")
def release(source: str, out: Path, approved_only: bool, **plan: Any) -> None:
    """Freeze a workspace, folder or file as a release, which is also a Hub dataset."""
    path = locate(source)
    contents = gather(path, approved_only)
    is_new = write_release(build(path, contents, Plan(**plan)), out)
    manifest = read_release(out)
    if count := len(contents.scan.problems) + len(content_warnings(contents.scan.entries)):
        warn(f"`safedialbench data validate {out}` has {count} warnings; read them before you publish.")
    if contents.left_out:
        warn(f"drafts left out because they have not passed review: {contents.left_out}.")
    if (manifest.provenance or {}).get("official_data"):
        warn("it holds the SafeDialBench authors' data, so it cannot be published.")
    terms = "all rights reserved" if manifest.license == NO_LICENSE else manifest.license
    size = len(contents.scan.entries)
    summary = f"{manifest.name} {manifest.version} ({size} entries, {contents.review['status']}, {terms})"
    click.echo(plain(f"Released {summary} in {out}." if is_new else f"{out} already holds {summary}."))


@click.command("diff")
@click.argument("old")
@click.argument("new")
@json_option
def diff(old: str, new: str, as_json: bool) -> None:
    """Show what changed between two releases, or any two datasets."""
    found = changes(load_corpus(old), load_corpus(new))
    if as_json:
        print_json(found)
        return
    lines = [f"{name}: {values['old']} → {values['new']}" for name, values in found["metadata"].items()]
    for kind in ("conversations", "seeds"):
        added, removed, changed = (found[kind][key] for key in ("added", "removed", "changed"))
        lines.append(
            f"{kind}: {len(added)} added, {len(removed)} removed, {len(changed)} changed, "
            f"{found[kind]['unchanged']} unchanged"
        )
        lines += [f"  + {key}" for key in added] + [f"  - {key}" for key in removed]
        lines += [f"  ~ {key} ({', '.join(fields)})" for key, fields in changed.items()]
    if not found["same_dataset_hash"]:
        lines.append("The dataset hashes differ, so runs on the two have different fingerprints.")
    click.echo(plain("\n".join(lines)))


@click.command("publish")
@click.argument("folder", metavar="RELEASE")
@click.option("--repo", required=True, metavar="OWNER/NAME", help="The dataset on the Hub; made if need be.")
@click.option("--public", is_flag=True, help="Let anyone read it.  [default: private]")
@click.option("--dry-run", is_flag=True, help="Check the release and list its files, sending nothing.")
def publish(folder: str, repo: str, public: bool, dry_run: bool) -> None:
    """Upload a release to the Hugging Face Hub in one commit, and tag it with its version.

    It needs HF_TOKEN or `hf auth login`. After a failure, run it again.
    """
    from safedialbench.tools.authoring import publish as hub

    upload = hub.prepare(Path(folder), repo)
    if dry_run:
        click.echo(f"Would publish {upload.address} ({'public' if public else 'private'}):")
        for name in upload.files:
            click.echo(plain(f"  {name} ({(upload.folder / name).stat().st_size:,} bytes)"))
        return
    result = hub.publish(upload, public)
    if public and result.is_private:
        warn("the repository was private and stays so, as do its earlier versions; change that on the Hub.")
    done = "Published" if result.is_new else "Already published:"
    click.echo(f"{done} {upload.address} ({'private' if result.is_private else 'public'}).")
