from mmcos.reports import score_table


def cells(table):
    return [line.replace(' ', '').split('|')[1:-1] for line in table.splitlines() if '---' not in line]


def test_a_score_table_holds_the_main_measures_that_any_set_has():
    scores = {'*a*': dict(mae=0.1, f_max=0.9, s_measure=0.5, images=7), 'b': dict(auroc=1.0, mae=0.2)}
    assert cells(score_table(scores)) == [
        ['dataset', 'images', 's_measure', 'mae', 'auroc'],
        [r'\*a\*', '7', '0.500', '0.100', ''],
        ['b', '', '', '0.200', '1.000'],
    ]


def test_another_evaluators_scores_are_all_shown():
    assert cells(score_table({'test': {'mIoU': 61.25}})) == [['dataset', 'mIoU'], ['test', '61.250']]
