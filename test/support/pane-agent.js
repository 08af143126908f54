// A stand-in for an agent with an input box: `node pane-agent.js FOLDER`. It appends each prompt that is submitted
// to FOLDER/prompts.jsonl, and behaves as FOLDER/script.json says. See `Pane.script` in tmux.js.
import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const [PASTE_START, PASTE_END] = ['\x1b[200~', '\x1b[201~'];
const folder = process.argv[2];
let [script, scriptText, input, pending, history] = [{}, '', '', '', []];

function draw() {
  const shown = input.length > 800 ? `[Pasted text +${input.length} characters]` : input;
  const box = `> ${shown.replaceAll('\n', '\n  ') || '\x1b7\x1b[2mTry "fix the tests"\x1b[0m\x1b8'}`;
  const status = script.isTicking ? `${script.status} ${Date.now()}` : script.status;
  const lines = [...history.slice(-10), ...(status ? [status] : []), box];
  process.stdout.write(`\x1b[H\x1b[2J${lines.join('\n').replaceAll('\n', '\r\n')}`);
}

function follow() {
  const text = readFileSync(join(folder, 'script.json'), 'utf8');
  if (text === scriptText && !script.isTicking) return;
  [scriptText, script] = [text, JSON.parse(text)];
  if (script.isFrozen) process.stdin.pause();
  else process.stdin.resume();
  draw();
}

function enter() {
  if (script.swallowEnters-- > 0 || input === '') return;
  if (script.diesOnEnter) process.exit(1);
  if (script.killOnSubmit) process.kill(script.killOnSubmit, 'SIGKILL');
  appendFileSync(join(folder, 'prompts.jsonl'), `${JSON.stringify({ text: input, atMs: Date.now() })}\n`);
  history = input.split('\n').map((line) => line.slice(-200));
  input = '';
  script = { status: script.statusAfterSubmit };
}

function read(chunk) {
  follow();
  for (pending += chunk; pending !== '';) {
    if (PASTE_START.startsWith(pending.slice(0, PASTE_START.length))) {
      const end = pending.indexOf(PASTE_END);
      if (end < 0) return;
      input += pending.slice(PASTE_START.length, end);
      pending = pending.slice(end + PASTE_END.length);
      if (script.killOnPaste) process.kill(script.killOnPaste, 'SIGKILL');
      continue;
    }
    const key = pending[0];
    pending = pending.slice(1);
    if (key === '\x03') process.exit();
    else if (key === '\r') enter();
    else input = key === '\x15' ? '' : input + key;
  }
  draw();
}

process.stdin.setRawMode(true).setEncoding('utf8').on('data', read);
process.stdout.write('\x1b[?2004h');
follow();
setInterval(follow, 20);
