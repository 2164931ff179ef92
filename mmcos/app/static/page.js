// What both pages share: calling the server, and saying what goes on. Users' text goes only into `textContent`.

export const $ = selector => document.querySelector(selector);
export const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};

const LOST = 'No answer from mmcos. This page keeps trying: if mmcos has stopped, start it again.';
export const pause = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));
const post = (name, body) => fetch(name, {
  method: 'POST',
  ...(body instanceof ArrayBuffer ? {body} : {body: JSON.stringify(body), headers: {'Content-Type': 'application/json'}}),
  keepalive: name === 'leave',
});

export function say(text, fault = false) {
  $('#status').textContent = text;
  $('#status').classList.toggle('fault', fault);
}

// It is sent again until it is answered, so each call must be safe to repeat.
export async function call(name, body = {}) {
  for (;;) {
    let response, content;
    try {
      response = await post(name, body);
      content = await response.blob();
    } catch {
      $('#lost').textContent = LOST;
      await pause(1000);
      continue;
    }
    $('#lost').textContent = '';
    if (!response.ok) throw new Error(response.status < 500 ? await content.text() : 'mmcos failed. Its terminal says why.');
    return content.type === 'application/json' ? JSON.parse(await content.text()) : content;
  }
}

// While `work` lasts, the page is dimmed, and a bar that stays in view says why. A fault becomes the status.
export async function busy(text, work) {
  let working = true;
  $('#work').textContent = text;
  document.body.ariaBusy = 'true';
  (async () => {
    while (await pause(500), working) {
      const news = await post('news', {}).then(response => response.json()).catch(() => '');
      if (working) $('#work').textContent = news || text;
    }
  })();
  try {
    await work();
  } catch (error) {
    say(error.message, true);
  } finally {
    working = false;
    document.body.ariaBusy = 'false';
  }
}
