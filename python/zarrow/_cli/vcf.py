"""`zarrow vcf query` and `zarrow vcf stats`."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zarrow.vcf import ZarrVcf


class _File(os.PathLike[str]):
    """An argument that names a file, whatever contigs or samples have the same name."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __fspath__(self) -> str:
        return self._path


def register(subparsers: Any) -> None:
    """Add the `vcf` command."""
    parser = subparsers.add_parser("vcf", help="query a VCF Zarr store, or compute its statistics")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    query = _add_command(commands, "query", "print fields of the selected records")
    query.add_argument(
        "-f",
        "--fields",
        metavar="LIST",
        help="such as CHROM,POS,ID,QUAL,INFO/DP,GT,FORMAT/GQ (default: CHROM,POS,REF,ALT,GT)",
    )
    query.set_defaults(run=_query)

    stats = _add_command(commands, "stats", "print quality-control statistics of the genotypes")
    stats.add_argument(
        "--per", choices=["variant", "sample"], default="variant", help="default: variant"
    )
    stats.set_defaults(run=_stats)


def _add_command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument(
        "stores", nargs="+", metavar="TARGET", help="a folder, zip or URL; several make one cohort"
    )
    for option, help_text in (
        ("regions", "keep records that overlap these, such as chr1:100-200,chr2"),
        ("targets", "keep records whose POS is in these; a leading ^ excludes"),
        ("samples", "keep these samples, in this order; a leading ^ excludes"),
    ):
        either = parser.add_mutually_exclusive_group()
        either.add_argument(f"-{option[0]}", f"--{option}", metavar="LIST", help=help_text)
        either.add_argument(
            f"-{option[0].upper()}",
            f"--{option}-file",
            dest=option,
            type=_File,
            metavar="FILE",
            help="the same, from a file",
        )
    for field in ("DP", "GQ"):
        help_text = f"treat calls whose {field} is below N as missing"
        parser.add_argument(f"--min-{field.lower()}", type=float, metavar="N", help=help_text)
    parser.add_argument("--no-header", action="store_true", help="leave out the column names")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="TSV; gzipped for *.gz, and Parquet for *.parquet"
    )
    return parser


def _select(args: argparse.Namespace) -> ZarrVcf:
    from zarrow.vcf import ZarrVcf

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        selected = ZarrVcf.open(args.stores).select(
            regions=args.regions,
            targets=args.targets,
            samples=args.samples,
            min_dp=args.min_dp,
            min_gq=args.min_gq,
        )
    for warning in caught:
        print(f"zarrow: warning: {warning.message}", file=sys.stderr)
    return selected


def _query(args: argparse.Namespace) -> int:
    from zarrow._cli import _output
    from zarrow.vcf import _batches, _fields, _text

    view = _select(args)._view
    if args.fields is not None:
        names = [name.strip().removeprefix("%") for name in args.fields.split(",")]
    else:
        genotypes = ["GT"] if view.cohort.has(_fields.GENOTYPES) else []
        names = ["CHROM", "POS", "REF", "ALT", *genotypes]
    fields = _fields.find_all(view.cohort, names)

    with _output.progress(len(view.rows), args.output) as report:
        if _output.is_parquet(args.output):
            from zarrow.vcf import _arrow

            table = _arrow.reader(view, names)
            schema = table.schema
            if any(field.per_sample for field in fields):
                schema = schema.with_metadata({"samples": "\t".join(view.sample_ids.tolist())})

            def counted() -> Iterator[Any]:
                done = 0
                for batch in table:
                    yield batch
                    report(done := done + len(batch), len(view.rows))

            with _output.create(args.output) as file:
                _arrow.write_parquet(file, counted(), schema)
            return 0

        # A value takes about this much, as it is read, widened and then spelled out.
        step = _batches.span_rows(sum(16 * view.row_values(field) for field in fields))
        texts = _batches.read_ahead(
            lambda span: (len(span.rows), _text.records(span, fields)), view.split(step)
        )
        with _output.create(args.output) as file:
            if not args.no_header:
                file.write(_text.header(view, fields))
            done = 0
            for rows, text in texts:
                file.write(text)
                report(done := done + rows, len(view.rows))
    return 0


def _stats(args: argparse.Namespace) -> int:
    from zarrow._cli import _output
    from zarrow.vcf import _statistics, _text

    view = _select(args)._view
    compute = _statistics.sample_stats if args.per == "sample" else _statistics.variant_stats
    # With no variants this costs nothing, and fails before any output if there are no genotypes.
    blank = compute(view.part(range(0)), _statistics.Runner())

    with _output.progress(len(view.rows), args.output) as report:

        def tables() -> Iterator[dict[str, Any]]:
            if args.per == "sample":
                yield compute(view, _statistics.Runner(progress=report))
                return
            done = 0
            for span in view.split(_statistics.stream_step(view)):
                yield compute(span, _statistics.Runner())
                report(done := done + len(span.rows), len(view.rows))

        with _output.create(args.output) as file:
            if _output.is_parquet(args.output):
                from zarrow.vcf._arrow import plain_batch, write_parquet

                write_parquet(file, map(plain_batch, tables()), plain_batch(blank).schema)
                return 0
            if not args.no_header:
                file.write("\t".join(blank).encode() + b"\n")
            for table in tables():
                file.write(_text.table(table))
    return 0
