// The page of `mmcos review`. It moves on only once a decision is on the disk.
import {$, busy, call, pause, say} from './page.js';

const AHEAD = 2, MOST_UNDONE = 200, LEAST_DRAG = 6;
const svg = $('#marks');
const ahead = [], steps = [];  // the photos that are ready, and the ways to take each step back
let card, fetching, working = false, drag;

function shape(tag, attributes) {
  const element = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function draw(remark = '') {
  $('.frame').hidden = $('#accept').disabled = $('#nothing').disabled = $('#skip').disabled = !card;
  $('#undo').disabled = !steps.length;
  if (!card) return say('No photo is left to review.');
  const [height, width] = card.size, kept = card.marks.filter(mark => mark.on).length;
  const focused = [...svg.children].indexOf(document.activeElement);
  $('.frame').style.setProperty('--aspect', width / height);
  svg.setAttribute('viewBox', `0 0 ${width} ${height}`);
  svg.replaceChildren(...card.marks.map((mark, index) => shape('polygon', {
    points: mark.outline.join(' '), class: mark.on ? 'on' : 'off',
    tabindex: 0, role: 'checkbox', 'aria-checked': mark.on, 'aria-label': `Object ${index + 1}`,
  })));
  svg.children[focused]?.focus({preventScroll: true});
  say(`${card.name}${card.skipped ? ' (skipped before)' : ''}: ${kept || 'no'} object${kept > 1 ? 's' : ''}. `
    + (remark || `It scores ${card.score}, and the threshold is ${card.threshold}.`));
}

async function show(next) {
  card = next;
  if (card) {
    $('#picture').src = card.picture;
    await $('#picture').decode();
  }
  draw();
  count();
}

async function count() {
  const {saved, waiting, skipped, unscored, unreadable, commands} = await call('progress');
  const others = {skipped, 'not yet scored': unscored, 'unreadable (see the terminal)': unreadable};
  $('#progress').textContent = [['saved', saved], ['to go', waiting + unscored], ...Object.entries(others).filter(([, n]) => n)]
    .map(([what, n]) => `${n.toLocaleString('en')} ${what}`).join(' · ');
  $('#commands').textContent = commands.join('\n');
  $('#end').hidden = !saved || waiting + unscored > 0;
}

// One request at a time, which names the photos that the page holds. It resolves to whether there was another.
function fetchOne() {
  const held = () => [card, ...ahead].filter(Boolean).map(one => one.key);
  return fetching ??= (async () => {
    let next;
    while ((next = await call('next', {held: held()})) === 'soon') await pause(250);
    if (next && !held().includes(next.key)) ahead.push(next);
    return Boolean(next);
  })().finally(() => fetching = null);
}

async function advance() {
  if (!ahead.length) await fetching;
  card = null;  // so that it can come again, if it was skipped and is the last
  if (!ahead.length) await fetchOne();
  await show(ahead.shift());
  (async () => { while (ahead.length < AHEAD && await fetchOne()); })().catch(error => say(error.message, true));
}

// A key that comes while another's work lasts is dropped: it would decide on a photo that nobody has seen.
async function act(text, work) {
  if (working) return;
  working = true;
  await busy(text, work);
  working = false;
}

function remember(takeBack) {
  steps.push(takeBack);
  steps.splice(0, steps.length - MOST_UNDONE);
}

function edit(marks, remark) {
  const edited = card, before = card.marks;
  remember(() => show(Object.assign(edited, {marks: before})));
  card.marks = marks;
  draw(remark);
}

function toggle(element) {
  const index = [...svg.querySelectorAll('polygon')].indexOf(element);
  if (index >= 0 && !working) edit(card.marks.map((mark, i) => i === index ? {...mark, on: !mark.on} : mark));
}

const decide = (name, fields) => act('Saving, and finding the next photo…', async () => {
  const decided = card;
  await call(name, {key: decided.key, ...fields});
  remember(async () => {
    await call('undo', {key: decided.key});
    ahead.splice(0, ahead.length, ...[card, ...ahead].filter(one => one && one.key !== decided.key));
    await show(decided);
  });
  await advance();
});

$('#accept').onclick = () => decide('save', {marks: card.marks});
$('#nothing').onclick = () => decide('save', {marks: []});
$('#skip').onclick = () => decide('skip');
$('#undo').onclick = () => act('Undoing…', async () => {
  await steps.at(-1)();
  steps.pop();
  $('#undo').disabled = !steps.length;
});

onkeydown = event => {
  // A keyboard of another alphabet has the same keys in the same places.
  const key = (event.key > '~' ? event.code.replace('Key', '') : event.key).toLowerCase();
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  if (event.repeat || drag) return;
  if (modified) return void (key === 'z' && $('#undo').click());
  if (key === 'h') svg.classList.add('bare');
  if ([' ', 'enter'].includes(key) && svg.contains(event.target)) {
    event.preventDefault();
    toggle(event.target);
  }
  [...$('#keys').children].find(button => button.ariaKeyShortcuts === key)?.click();
};
onkeyup = onblur = () => svg.classList.remove('bare');

const place = event => new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
const isBox = event => Math.hypot(event.clientX - drag.from.clientX, event.clientY - drag.from.clientY) > LEAST_DRAG;

svg.onpointerdown = event => {
  if (working || drag || event.button) return;
  drag = {from: event, target: event.target, start: place(event), rect: svg.appendChild(shape('rect', {}))};
  svg.setPointerCapture(event.pointerId);
};
svg.onpointermove = event => {
  if (!drag) return;
  const a = drag.start, b = place(event);
  const box = {x: Math.min(a.x, b.x), y: Math.min(a.y, b.y), width: Math.abs(a.x - b.x), height: Math.abs(a.y - b.y)};
  drag.rect.replaceWith(drag.rect = shape('rect', box));
};
svg.onpointerup = svg.onpointercancel = async event => {
  if (!drag) return;
  const {target, start, rect} = drag, end = place(event), boxed = isBox(event);
  drag = null;
  if (event.type === 'pointerup' && !boxed) toggle(target);
  if (event.type === 'pointerup' && boxed) await act('Outlining the box…', async () => {
    const added = await call('box', {key: card.key, box: [start.x, start.y, end.x, end.y]});
    edit([...card.marks, ...added], added[0].model ? '' : 'No outline was found in the box, so all of it is marked.');
  });
  rect.remove();
};

setInterval(() => $('#lost').textContent || document.hidden || count(), 2000);
act('Scoring the first photos…', advance);
