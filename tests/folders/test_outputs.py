import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mmcos.errors import MmcosError
from mmcos.folders.outputs import guard, maker_of
from mmcos.folders.record import RECORD, recorded_results
from mmcos.folders.staging import staging
from mmcos.reports.text import write_text

OUT = Path('out')
A, B, TABLE = OUT / 'a.txt', OUT / 'deep/b.txt', OUT / 'table.txt'


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ('one', 'two'):
        Path(name).write_text(name)


def run(planned, text='result', **options):
    planned = {path: source and Path(source) for path, source in planned.items()}
    with guard(OUT, planned, **options):
        for path in planned:
            write_text(path, text)


def test_a_file_is_ours_only_while_its_content_is():
    run({A: None, B: None})
    run({A: None, B: None}, 'again')
    os.utime(A, (0, 0))
    B.write_text('edits')
    assert recorded_results(OUT) == {A}
    with pytest.raises(MmcosError, match='b.txt would be overwritten'):
        run({A: None, B: None})
    assert (A.read_text(), B.read_text()) == ('again', 'edits')


def test_an_edit_during_the_run_is_kept():
    with guard(OUT, [A]), pytest.raises(MmcosError, match='was changed'):
        write_text(A, 'first')
        A.write_text('edit')
        write_text(A, 'second')
    assert A.read_text() == 'edit'


def test_a_source_is_the_same_by_its_content_or_its_path():
    run({A: 'one'})
    Path('one').rename('moved')
    run({A: 'moved'})
    Path('moved').write_text('retouched')
    run({A: 'moved'})
    with pytest.raises(MmcosError, match='would be overwritten'):
        run({A: 'two'})


@pytest.mark.parametrize(
    'first, second, left',
    [
        ({A: 'one', B: 'one'}, {A: 'one'}, 'b.txt'),
        ({A: 'one', TABLE: None}, {A: 'one'}, 'table.txt'),
        ({A: 'one', TABLE: None}, {B: 'two', TABLE: None}, 'a.txt'),
        ({A: 'one', B: 'two'}, {A: 'one'}, None),
        ({A: 'one', TABLE: None}, {B: 'two'}, None),
        ({A: 'one', TABLE: None}, {A: 'one', TABLE: None}, None),
    ],
)
def test_two_makers_never_share_a_source_or_a_table(first, second, left):
    run(first, maker=maker_of(model=Path('one')))
    if left:
        with pytest.raises(MmcosError, match=f'{left} would stay'):
            run(second, 'new', maker=maker_of(model=Path('two')))
    Path('one.copy').write_text('one')
    run(second, 'new', maker=maker_of(model=Path('one.copy' if left else 'two')))
    assert all(path.read_text() == 'new' for path in second)


@pytest.mark.parametrize('moment', ['os._exit(9)', '(replace(*paths), os._exit(9))'])
def test_a_kill_on_either_side_of_the_rename_blocks_nothing_and_is_cleared_away(moment):
    run({A: None}, 'old')
    script = f"""
import os
from pathlib import Path
from mmcos.folders.outputs import guard
from mmcos.reports.text import write_text
with guard(Path('out'), [Path('out/a.txt')]):
    replace, Path.replace = Path.replace, lambda *paths: {moment}
    write_text(Path('out/a.txt'), 'new')
"""
    assert subprocess.run([sys.executable, '-c', script]).returncode == 9 and len(os.listdir(OUT)) == 3
    run({A: None})
    assert sorted(os.listdir(OUT)) == [RECORD, 'a.txt']


def test_a_report_does_not_replace_a_models_result():
    run({TABLE: None}, maker=maker_of(threshold=0.5))
    with pytest.raises(MmcosError, match='would be overwritten'):
        run({TABLE: None})


def test_a_pattern_stands_for_any_number_of_files():
    with guard(OUT, [OUT / 'deep/*.txt']):
        write_text(B, 'result')
    assert recorded_results(OUT) == {B}
    write_text(OUT / 'deep/notes.txt', 'notes')
    with pytest.raises(MmcosError, match='notes.txt would be overwritten'):
        run({OUT / 'deep/*.txt': None})


def test_a_line_that_was_cut_short_spoils_no_other():
    run({A: None})
    with (OUT / RECORD).open('a') as record:
        record.write('\n["deep/b.txt","12')
    run({B: None})
    assert recorded_results(OUT) == {A, B}


def test_only_runs_that_share_a_file_are_kept_apart():
    with guard(OUT, [A]):
        run({B: None})
        with pytest.raises(MmcosError, match='Another run is writing'):
            run({B: None, A: None})
    run({A: None})


def test_the_processes_of_one_launch_share_a_plan(monkeypatch):
    monkeypatch.setenv('WORLD_SIZE', '2')
    monkeypatch.setenv('RANK', '0')
    with staging(OUT, ['a.txt']):
        monkeypatch.setenv('RANK', '1')
        run({A: None})
        monkeypatch.setenv('WORLD_SIZE', '3')
        with pytest.raises(MmcosError, match='Another run'):
            run({A: None})


@pytest.mark.parametrize('file', ['out', 'out/deep'])
def test_a_file_in_place_of_a_folder_is_refused_at_once(file):
    write_text(Path(file), 'notes')
    with pytest.raises(MmcosError, match=f'{file} is not a folder'), guard(OUT, [A, B]):
        pass


def test_a_run_that_writes_nothing_leaves_nothing():
    with guard(OUT / 'new', [OUT / 'new/a.txt']):
        pass
    assert not OUT.exists()


def test_the_record_of_the_first_release_opens():
    def short(content):
        return hashlib.sha256(content).hexdigest()[:32]

    write_text(A, 'old')
    write_text(TABLE, 'old')
    lines = [
        ['a.txt', short(b'old'), short(short(b'one').encode())],
        ['table.txt', short(b'old'), short(b'')],
    ]
    write_text(OUT / RECORD, ''.join(json.dumps(line) + '\n' for line in lines))
    assert recorded_results(OUT) == {A, TABLE}
    run({TABLE: None})
    with pytest.raises(MmcosError, match='would be overwritten'):
        run({A: 'two'})
    run({A: 'one'}, maker=maker_of(threshold=0.5))
    assert A.read_text() == 'result'
