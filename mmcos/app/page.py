"""The page's layout, and what each of its controls does."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from secrets import token_hex

import gradio as gr

from mmcos.app import wording
from mmcos.app.visit import Visit
from mmcos.errors import MmcosError
from mmcos.imaging.degradations import LEVELS
from mmcos.inference import Predictor
from mmcos.inference.decision import EVEN, as_points

THEME = gr.themes.Default(primary_hue='emerald', font=['system-ui', 'sans-serif'], font_mono=['monospace'])
THEME.set(block_info_text_color='*neutral_500')
CSS = """
.gradio-container { max-width: 1280px !important; margin: auto }
#status p { margin: 0; padding: 10px 14px; font-size: 1.1em; overflow-wrap: anywhere;
    border-left: 4px solid var(--color-accent); background: var(--background-fill-secondary) }
#status p.fault { border-color: #dc2626 }
#cutout img { background: repeating-conic-gradient(#ddd 0 25%, #fff 0 50%) 0 0 / 20px 20px }
#levels .wrap { gap: 4px }
#levels label { padding: 4px 6px; font-size: var(--text-sm) }
:is(#status, #objects) .html-container { padding: 0 }
#objects { overflow-x: auto }
#objects table { width: 100% }
#objects :is(table, tr, th, td) { border-color: var(--border-color-primary); text-align: right }
"""
_INTRODUCTION = (
    '# Find what is hidden\nDrop in a photo to see its concealed objects. It stays on this computer.'
)
_OVERLAY_NOTE = 'Drag the handle to compare with the photo. A thin yellow line marks what is doubtful.'
_WAITING = wording.sentence('Drop in a photo to begin. The first one takes longer, while the model loads.')
_DEGRADATIONS = {
    'haze': 'Haze',
    'low-light': 'Darkness',
    'blur': 'Blur',
}  # in the order that light meets them
_USUAL_OUTLINE = 0.5
_SAVE = """file => {
    if (file) Object.assign(document.createElement('a'), {href: file.url, download: file.orig_name}).click()
}"""
Changes = dict[object, object]


def build_page(
    models: Sequence[str], load: Callable[[str], Predictor], folder: Path, megabytes: int
) -> gr.Blocks:
    load = cache(load)
    visits: dict[str | None, Visit] = {}
    view = partial(gr.Image, show_label=False, interactive=False, buttons=['fullscreen'], height=500)
    slider = partial(gr.ImageSlider, show_label=False, interactive=False, buttons=[], max_height=500)

    with gr.Blocks(title='mmcos', analytics_enabled=False) as page:
        gr.Markdown(_INTRODUCTION)
        with gr.Row():
            with gr.Column(scale=1, min_width=360):
                upload = gr.File(label=f'A photo of up to {megabytes} MB', height=170, elem_id='upload')
                model = gr.Dropdown(list(models), label='Model', filterable=False)
                terms = gr.Markdown(wording.terms(models[0]), elem_id='terms')
                threshold = gr.Slider(
                    1, 99.9, EVEN, step=0.1, label='Threshold', info='Lower it to count fainter objects.'
                )
                with gr.Accordion('Make the photo harder', elem_id='levels'):
                    levels = [
                        gr.Radio(['none', *LEVELS], value='none', label=label, elem_id=preset)
                        for preset, label in _DEGRADATIONS.items()
                    ]
                with gr.Accordion('Outlines and specks', open=False):
                    outline = gr.Slider(
                        0.05, 0.95, _USUAL_OUTLINE, step=0.05, label='Outline', info='Lower it to widen them.'
                    )
                    min_area = gr.Number(0, label='Smallest object', info='In pixels. 1 keeps every speck.')
            with gr.Column(scale=2):
                status = gr.HTML(_WAITING, elem_id='status')
                with gr.Column(visible=False) as results:
                    with gr.Tabs() as tabs:
                        with gr.Tab('Overlay', id='overlay'):
                            overlay = slider(elem_id='overlay')
                            gr.Markdown(_OVERLAY_NOTE)
                        with gr.Tab('Cut-out'):
                            cutout = view(elem_id='cutout')
                        with gr.Tab('Probability'):
                            probability = view(elem_id='probability')
                            gr.Markdown('The brighter a pixel, the surer the model is that it is object.')
                        with gr.Tab('Restored', visible=False) as restored_tab:
                            restored = slider(elem_id='restored')
                            gr.Markdown('Drag the handle to compare the restored image with the photo.')
                    download = gr.Button('Download the results', variant='primary')
                    objects = gr.HTML(elem_id='objects')
        archive = gr.File(visible='hidden')
        photo_id, last_default, had_restored = gr.State(''), gr.State(EVEN), gr.State(False)

        def leave(request: gr.Request) -> None:
            if visit := visits.pop(request.session_hash, None):
                visit.close()

        def fault(error: Exception) -> Changes:
            return {status: wording.sentence(str(error), 'fault'), results: gr.update(visible=False)}

        def receive(file: str, request: gr.Request) -> Changes:
            """The drop zone is emptied, so that it is ready for the next photo."""
            leave(request)
            try:
                visit = visits[request.session_hash] = Visit(Path(file), folder)
            except (MmcosError, OSError) as error:
                return {upload: None, **fault(error)}
            return {
                upload: None,
                photo_id: token_hex(4),
                status: wording.sentence(f'Looking at {visit.name}…'),
            }

        def show(
            request: gr.Request, name: str, chosen: float, edge: float, area: float | None, *rest: object
        ) -> Changes:
            default, was_restored, *strengths = rest
            if not (visit := visits.get(request.session_hash)):
                return {status: gr.skip()}
            steps = tuple(
                (preset, str(level)) for preset, level in zip(_DEGRADATIONS, strengths) if level in LEVELS
            )
            try:
                predictor = load(name)
                # Until it is moved, the slider follows each model's own threshold.
                own, follows = as_points(predictor.threshold), chosen == default
                prediction = visit.predict(
                    predictor,
                    steps,
                    own if follows else chosen,
                    round(area or predictor.min_area),
                    None if edge == _USUAL_OUTLINE else edge,
                )
                files = visit.previews()
            except (MmcosError, OSError) as error:
                return fault(error)
            return {
                status: wording.verdict(visit.name, prediction),
                results: gr.update(visible=True),
                overlay: (files['overlay'], files['photo']),
                cutout: files['cutout'],
                probability: files['map'],
                restored: (files['restored'], files['photo']) if predictor.restores else None,
                restored_tab: gr.update(visible=predictor.restores),
                tabs: gr.update(selected='overlay') if was_restored and not predictor.restores else gr.skip(),
                had_restored: predictor.restores,
                objects: wording.object_table(prediction),
                threshold: own if follows and own != chosen else gr.skip(),
                last_default: own if follows else None,
            }

        def pack(request: gr.Request) -> str:
            if not (visit := visits.get(request.session_hash)) or not visit.ran:
                raise gr.Error('There are no results yet.', print_exception=False)
            return visit.archive()

        # One queue, so that one thing at a time uses the models and the visits.
        on = partial(gr.on, concurrency_id='work', api_visibility='undocumented', show_progress='minimal')
        changes = [photo_id.change, model.change, threshold.change, outline.change, min_area.change]
        shown = [status, results, overlay, cutout, probability, restored, restored_tab, tabs, objects]
        on(upload.upload, receive, upload, [upload, photo_id, status, results], trigger_mode='multiple')
        on(
            changes + [level.change for level in levels],
            show,
            [model, threshold, outline, min_area, last_default, had_restored, *levels],
            [*shown, threshold, last_default, had_restored],
            trigger_mode='always_last',
            show_progress_on=status,
        )
        on(download.click, pack, None, archive, show_progress_on=status).success(None, archive, js=_SAVE)
        model.change(wording.terms, model, terms, show_progress='hidden')
        page.unload(leave)
    return page
