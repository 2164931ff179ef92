// The page of `mmcos app`. It keeps the photo, so it can go on after the server has forgotten it.
import {$, busy, call, make, say} from './page.js';

const NOTES = {
  overlay: 'Drag the handle to compare with the photo. A thin yellow line marks what is doubtful.',
  cutout: 'The objects alone.',
  map: 'The brighter a pixel, the surer the model is that it is object.',
  restored: 'Drag the handle to compare the restored image with the photo.',
};
const form = $('#app'), levels = [...$('#levels').elements];
const {models, megabytes} = await call('begin');
const terms = new Map(models);
let photo, stale = false, wantsDownload = false, running = false;

const number = input => input.value === '' ? null : input.valueAsNumber;
const controls = () => ({
  model: form.model.value,
  view: form.view.value,
  degradations: Object.fromEntries(levels.filter(one => one.selectedIndex).map(one => [one.name, one.value])),
  threshold: number($('#threshold')),
  min_area: number($('#area')),
  outline: $('#outline').value === $('#outline').defaultValue ? null : number($('#outline')),
});

async function predict(asked) {
  const {file} = asked;
  if (file.size > megabytes * 2 ** 20) throw new Error(`${file.name} is too large. Over ${megabytes} MB, use mmcos predict.`);
  asked.data ??= await file.arrayBuffer().catch(() => { throw new Error(`${file.name} cannot be read as a file.`); });
  for (;;) {
    asked.visit ??= await call(`take?${new URLSearchParams({name: file.name})}`, asked.data);
    const result = await call('show', {visit: asked.visit, ...controls()});
    if (result) return result;
    asked.visit = null;
  }
}

async function draw({settings, verdict, rows, count, restores, view, picture, photo: original}) {
  $('#picture').src = picture;
  $('#photo').hidden = $('#handle').hidden = !original;
  if (original) $('#photo').src = original;
  await $('#picture').decode();
  $('.frame').style.setProperty('--aspect', $('#picture').naturalWidth / $('#picture').naturalHeight);
  if (!stale) [form.view.value, $('#slider').value] = [view, settings.threshold];
  $('#threshold').placeholder = settings.threshold;
  $('#area').placeholder = settings.min_area;
  $('#restored').hidden = !restores;
  $('#note').textContent = NOTES[view];
  $('#objects').hidden = !count;
  $('#objects tbody').replaceChildren(...rows.map(row => make('tr', {}, ...row.map(cell => make('td', {}, cell)))));
  $('#rest').textContent = count > rows.length ? `The download lists all ${count}.` : '';
  $('#results').hidden = false;
  say(verdict);
}

// One call at a time, until the screen shows the controls as they stand. Only then is a download made.
async function refresh() {
  stale = true;
  if (running || !photo) return;
  running = true;
  while (stale) {
    const asked = photo;
    await busy(`Looking at ${asked.file.name}…`, async () => {
      stale = false;
      const result = await predict(asked).catch(error => {
        $('#results').hidden = true;
        wantsDownload = false;
        throw error;
      });
      if (asked !== photo) return leave(asked);
      await draw(result);
      if (!wantsDownload || stale) return;
      wantsDownload = false;
      const archive = await call('pack', {visit: asked.visit, settings: result.settings});
      if (!archive) return stale = wantsDownload = true;
      const href = URL.createObjectURL(archive);
      make('a', {href, download: `${asked.file.name.replace(/\.[^.]*$/, '')}_results.zip`}).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    });
  }
  running = false;
}

function leave(old) {
  if (old?.visit) call('leave', {visit: old.visit});
}

function take(file) {
  if (!file) return;
  leave(photo);
  photo = {file};
  wantsDownload = false;
  $('#upload').value = '';  // so that the same file can be chosen again
  compare($('#handle').value = 0);
  refresh();
}

const compare = share => $('.frame').style.setProperty('--handle', `${share}%`);
const showTerms = () => $('#terms').textContent = terms.get(form.model.value);

$('#limit').textContent = `Up to ${megabytes} MB`;
$('#models').append(...models.map(([value], index) =>
  make('label', {}, make('input', {type: 'radio', name: 'model', value, checked: !index}), value)));
for (const select of levels) select.append(...['none', 'light', 'medium', 'heavy'].map(level => new Option(level)));
showTerms();
say('Drop in a photo to begin. The first one takes longer, while the model loads.');

form.onsubmit = document.ondragover = event => event.preventDefault();
form.oninput = ({target}) => {
  if (target.id === 'upload') return take(target.files[0]);
  if (target.id === 'handle') return compare(target.value);
  if (target.id === 'slider') $('#threshold').value = target.value;
  showTerms();
  refresh();
};
document.ondrop = event => {
  event.preventDefault();
  take(event.dataTransfer.files[0]);
};
$('#download').onclick = () => {
  wantsDownload = true;
  refresh();
};
addEventListener('pagehide', () => leave(photo));
