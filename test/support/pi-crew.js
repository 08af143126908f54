// Does to a project's files what pi-crew does, in its real dialect or in the described one.
import { randomUUID } from 'node:crypto';
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';

let count = 0;
const now = () => new Date().toISOString();
const textOf = (path) => (existsSync(path) ? readFileSync(path, 'utf8') : '');

function replace(path, text) {
  const temporary = `${path}.${randomUUID()}.tmp`;
  writeFileSync(temporary, text);
  renameSync(temporary, path);
}

function linesOf(path) {
  return textOf(path)
    .split('\n')
    .flatMap((row) => {
      try {
        return JSON.parse(row);
      } catch {
        return [];
      }
    });
}

export class CrewRun {
  /** The same run as another host has it is `run.at(root)`. */
  constructor(root, { id, dialect = 'real' } = {}) {
    this.root = root;
    this.id = id ?? `team_202601010${String(++count).padStart(5, '0')}_0123456789abcdef`;
    this.dialect = dialect;
    this.stateRoot = join(root, '.crew/state/runs', this.id);
    this.artifactsRoot = join(root, '.crew/artifacts', this.id);
  }

  at(root) {
    return new CrewRun(root, this);
  }

  path(...names) {
    return join(this.stateRoot, ...names);
  }

  start(taskIds, manifest = {}) {
    const { id: runId, root: cwd, stateRoot, artifactsRoot } = this;
    mkdirSync(this.path('mailbox'), { recursive: true });
    if (this.dialect === 'described') writeFileSync(this.path('mailbox/steering.jsonl'), '');
    replace(
      this.path('tasks.json'),
      JSON.stringify(taskIds.map((id) => ({ id, runId, status: 'running', cwd }))),
    );
    const paths = { tasksPath: this.path('tasks.json'), eventsPath: this.path('events.jsonl') };
    const fields = { schemaVersion: 1, runId, status: 'running', cwd, stateRoot, artifactsRoot, ...paths };
    replace(this.path('manifest.json'), JSON.stringify({ ...fields, ...manifest }, null, 2));
    return this;
  }

  /** Undefined unless the tool would find the run here. */
  load() {
    if (!existsSync(this.path('manifest.json')) || !existsSync(this.path('tasks.json'))) return undefined;
    const [manifest, tasks] = ['manifest.json', 'tasks.json'].map((name) =>
      JSON.parse(textOf(this.path(name))),
    );
    const { stateRoot, artifactsRoot, tasksPath, eventsPath } = manifest;
    const isHere =
      [stateRoot, artifactsRoot, tasksPath, eventsPath].join() ===
      [this.stateRoot, this.artifactsRoot, this.path('tasks.json'), this.path('events.jsonl')].join();
    return isHere ? { manifest, tasks } : undefined;
  }

  task(id) {
    return this.load()?.tasks.find((task) => task.id === id);
  }

  setTask(id, fields) {
    const tasks = this.load().tasks.map((task) => (task.id === id ? { ...task, ...fields } : task));
    this.locked(this.path('run.lock'), () => replace(this.path('tasks.json'), JSON.stringify(tasks)));
  }

  finish() {
    replace(this.path('manifest.json'), JSON.stringify({ ...this.load().manifest, status: 'completed' }));
  }

  locked(lock, work) {
    if (this.dialect === 'described') return work();
    const holder = JSON.stringify({ kind: 'file', pid: process.pid, createdAt: now(), token: randomUUID() });
    for (const giveUpAt = Date.now() + 20_000; ;) {
      try {
        writeFileSync(lock, holder, { flag: 'wx' });
        break;
      } catch (error) {
        if (error.code !== 'EEXIST' || Date.now() > giveUpAt) throw error;
        try {
          process.kill(JSON.parse(textOf(lock)).pid, 0);
        } catch (fault) {
          if (fault.code === 'ESRCH') rmSync(lock, { force: true });
        }
      }
    }
    try {
      return work();
    } finally {
      rmSync(lock, { force: true });
    }
  }

  fileOf({ direction, taskId }) {
    const folder = this.dialect === 'real' && taskId ? `mailbox/tasks/${taskId}` : 'mailbox';
    return `${folder}/${direction}.jsonl`;
  }

  lineFor(from, to, body, fields = {}) {
    const head = { id: `msg_${(++count).toString(36)}_${randomUUID().slice(0, 6)}` };
    const route = { direction: from === 'leader' ? 'inbox' : 'outbox', from, to, body };
    return this.dialect === 'real'
      ? { ...head, runId: this.id, ...route, createdAt: now(), status: 'queued', ...fields }
      : { ...head, ...route, status: 'pending', priority: 'normal', sentAt: now(), ...fields };
  }

  /** Returns the line. `file` is from the run's folder. */
  send(from, to, body, { file, ...fields } = {}) {
    const line = this.lineFor(from, to, body, fields);
    this.append(file ?? this.fileOf(line), `${JSON.stringify(line)}\n`);
    if (this.dialect === 'real') this.#setDelivery(line.id, line.status);
    return line;
  }

  append(file, bytes) {
    const path = this.path(file);
    mkdirSync(dirname(path), { recursive: true });
    this.locked(`${path}.flock`, () => appendFileSync(path, bytes));
  }

  /** One file with its archives. */
  lines(file) {
    const path = this.path(file);
    const names = existsSync(dirname(path)) ? readdirSync(dirname(path)).sort() : [];
    const archives = names.filter(
      (name) => name.startsWith(basename(path)) && name.endsWith('.archive.jsonl'),
    );
    return [...archives.map((name) => join(dirname(path), name)), path].flatMap(linesOf);
  }

  #files() {
    const names = existsSync(this.path('mailbox'))
      ? readdirSync(this.path('mailbox'), { recursive: true })
      : [];
    return names
      .filter((name) => /(^|\/)(inbox|outbox|steering)\.jsonl$/.test(name))
      .map((name) => `mailbox/${name}`);
  }

  /** Every line to that name that this dialect's reader would not skip. */
  mailFor(to) {
    const isValid = (line, file) =>
      this.dialect === 'real'
        ? ['id', 'runId', 'from', 'to', 'body', 'createdAt'].every((key) => typeof line[key] === 'string') &&
          file.endsWith(`${line.direction}.jsonl`) &&
          ['queued', 'delivered', 'acknowledged'].includes(line.status)
        : typeof line.sentAt === 'string' && line.runId === undefined;
    return this.#files().flatMap((file) =>
      this.lines(file).filter((line) => line.to === to && isValid(line, file)),
    );
  }

  statusOf(id) {
    if (this.dialect === 'real')
      return JSON.parse(textOf(this.path('mailbox/delivery.json')) || '{}').messages?.[id];
    return this.#files()
      .flatMap((file) => this.lines(file))
      .find((line) => line.id === id)?.status;
  }

  setStatus(id, status) {
    if (this.dialect === 'described') return this.rewrite(id, { status });
    if (!this.statusOf(id)) throw new Error(`Mailbox message ${id} not found`);
    this.#setDelivery(id, status);
  }

  /** Replaces the line's whole file, as a reply does. */
  rewrite(id, fields) {
    const path = this.path(this.#files().find((file) => this.lines(file).some((line) => line.id === id)));
    const rows = () =>
      linesOf(path).map((line) => `${JSON.stringify(line.id === id ? { ...line, ...fields } : line)}\n`);
    this.locked(`${path}.flock`, () => replace(path, rows().join('')));
  }

  rotate(file) {
    const path = this.path(file);
    this.locked(`${path}.flock`, () => {
      renameSync(path, `${path}.${now().replace(/[:.]/g, '-')}.archive.jsonl`);
      replace(path, '');
    });
  }

  #setDelivery(id, status) {
    const path = this.path('mailbox/delivery.json');
    this.locked(`${path}.flock`, () => {
      const messages = { ...JSON.parse(textOf(path) || '{}').messages, [id]: status };
      replace(path, `${JSON.stringify({ messages, updatedAt: now() }, null, 2)}\n`);
    });
  }

  steeringFile(taskId) {
    return join(this.artifactsRoot, 'steering', `${taskId}.jsonl`);
  }

  steer(taskId, message) {
    mkdirSync(dirname(this.steeringFile(taskId)), { recursive: true });
    appendFileSync(this.steeringFile(taskId), `${JSON.stringify({ type: 'steer', message, ts: now() })}\n`);
  }

  /** What a worker would take from its steering file. */
  steersOf(taskId) {
    const isAccepted = (text) =>
      text.length > 0 &&
      text.length <= 4096 &&
      text.split('\n').length <= 51 &&
      !/[^\P{Cc}\t\n\r]/u.test(text);
    return linesOf(this.steeringFile(taskId))
      .flatMap(({ type, message }) => (type === 'steer' ? message : []))
      .filter(isAccepted);
  }

  events() {
    return linesOf(this.path('events.jsonl'));
  }

  /** Returns the question's id, in the real dialect. */
  ask(taskId, message, options) {
    if (this.dialect === 'described') {
      this.send(taskId, 'leader', message);
      return this.setTask(taskId, { status: 'waiting', waitingSince: now() });
    }
    const questionId = randomUUID();
    this.setTask(taskId, {
      status: 'waiting',
      waiting: { questionId, askedAt: now(), deadline: Date.now() + 600_000 },
    });
    const event = {
      time: now(),
      type: 'ask.requested',
      runId: this.id,
      taskId,
      message,
      data: { questionId, options },
    };
    appendFileSync(this.path('events.jsonl'), `${JSON.stringify(event)}\n`);
    return questionId;
  }
}
