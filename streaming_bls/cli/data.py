"""The command `data`, which lists and fetches the public data sets."""

from streaming_bls.cli.output import AsJson, note, print_json, print_rows


def command(names: tuple[str, ...] = (), *, json: AsJson = False) -> None:
    """List the known data sets, or fetch NAMES and print their paths.

    Any FILE may be such a name. They are kept in the folder STREAMING_BLS_DATA, and
    downloaded when first needed.
    """
    from streaming_bls.corpora.datasets import DATASETS, data_folder, is_present, locate_all
    from streaming_bls.corpora.reading import GENERATED

    if names:
        paths = {
            member: [str(path) for path in locate_all(member)]
            for name in names
            for member in [known for known in DATASETS if known.startswith(f"{name}/")] or [name]
        }
        if json:
            print_json(paths)
        else:
            print(*(path for files in paths.values() for path in files), sep="\n")
        return
    listing = [
        (name, is_present(name), data.description, data.credit) for name, data in DATASETS.items()
    ] + [
        (name, True, f"{sentences:,} sentences of generated {domain}", "made on the spot")
        for name, (domain, sentences) in GENERATED.items()
    ]
    if json:
        keys = ("name", "present", "description", "credit")
        print_json([dict(zip(keys, row, strict=True)) for row in listing])
        return
    note(f"Data folder: {data_folder()}")
    print_rows(
        {
            name: f"{'present' if present else 'absent':<7}  {description} ({credit})"
            for name, present, description, credit in listing
        }
    )
