// Reads and writes Claude Code's team files as either version of the client does, locks included.
import { randomUUID } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { until } from './wait.js';

const readJson = (path) => (existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : undefined);

export class StandIn {
  constructor(root, team, name, { version = 'new' } = {}) {
    Object.assign(this, { root, team, name, isOld: version === 'old' });
    this.teamFolder = join(root, 'teams', team);
    this.taskFolder = join(root, 'tasks', team);
  }

  as(name) {
    return new StandIn(this.root, this.team, name, { version: this.isOld ? 'old' : 'new' });
  }

  #change(path, change, { inPlace = this.isOld, lock = `${path}.lock` } = {}) {
    for (const giveUpAt = performance.now() + 5000; ;) {
      try {
        mkdirSync(lock);
        break;
      } catch (error) {
        if (error.code !== 'EEXIST' || performance.now() > giveUpAt) throw error;
      }
    }
    try {
      const text = JSON.stringify(change(readJson(path)), null, 2);
      writeFileSync(inPlace ? path : `${path}.tmp.ab12`, text);
      if (!inPlace) renameSync(`${path}.tmp.ab12`, path);
    } finally {
      rmdirSync(lock);
    }
  }

  inboxPath(name = this.name) {
    return join(this.teamFolder, 'inboxes', `${name}.json`);
  }

  inbox(name = this.name) {
    return readJson(this.inboxPath(name)) ?? [];
  }

  /** Returns the entry. An object is a structured message. */
  send(to, message, more = {}) {
    const text = typeof message === 'string' ? message : JSON.stringify(message);
    const own = this.isOld ? {} : { msgV: 1, msg_id: randomUUID(), type: 'message' };
    const entry = {
      from: this.name,
      text,
      timestamp: new Date().toISOString(),
      ...own,
      read: false,
      ...more,
    };
    mkdirSync(dirname(this.inboxPath(to)), { recursive: true });
    this.#change(this.inboxPath(to), (entries = []) => [...entries, entry]);
    return entry;
  }

  /** Takes the unread entries. */
  poll() {
    let unread = this.inbox().filter(({ read }) => !read);
    if (unread.length === 0) return [];
    this.#change(this.inboxPath(), (entries) => {
      unread = entries.filter(({ read }) => !read);
      return this.isOld ? entries.map((entry) => ({ ...entry, read: true })) : [];
    });
    return unread;
  }

  /** Waits for an entry whose text has that in it. */
  gets(text) {
    return until(`${this.name} to get "${text}"`, () =>
      this.inbox().find((entry) => entry.text.includes(text)),
    );
  }

  config() {
    return readJson(join(this.teamFolder, 'config.json'));
  }

  members() {
    return this.config().members.map(({ name }) => name);
  }

  lists(name) {
    return until(`${name} in ${this.name}'s roster`, () => this.members().includes(name));
  }

  editConfig(edit) {
    mkdirSync(this.teamFolder, { recursive: true });
    this.#change(join(this.teamFolder, 'config.json'), edit, { inPlace: true });
  }

  /** As a lead that has just been launched. */
  startTeam(more = {}) {
    const lead = { agentId: `team-lead@${this.team}`, name: 'team-lead', agentType: 'team-lead' };
    this.editConfig(() => ({ name: this.team, leadAgentId: lead.agentId, members: [lead], ...more }));
  }

  taskPath(id) {
    return join(this.taskFolder, `${id}.json`);
  }

  task(id) {
    return readJson(this.taskPath(id));
  }

  taskIds() {
    return readdirSync(this.taskFolder)
      .flatMap((name) => (/^\d+\.json$/.test(name) ? parseInt(name) : []))
      .sort((a, b) => a - b);
  }

  /** Waits until a task's file has those fields. */
  sees(id, fields = {}) {
    const fits = (task) =>
      task && Object.entries(fields).every(([key, value]) => String(task[key]) === String(value)) && task;
    return until(`${this.name} to see task ${id} as ${JSON.stringify(fields)}`, () => fits(this.task(id)));
  }

  createTask(subject, more = {}) {
    mkdirSync(this.taskFolder, { recursive: true });
    const id = Math.max(readJson(join(this.taskFolder, '.highwatermark')) ?? 0, ...this.taskIds()) + 1;
    const task = {
      id: String(id),
      subject,
      description: '',
      status: 'pending',
      blocks: [],
      blockedBy: [],
      ...more,
    };
    this.#change(this.taskPath(id), () => task, { inPlace: true, lock: join(this.taskFolder, '.lock.lock') });
    return id;
  }

  updateTask(id, changes) {
    const claims = changes.status === 'in_progress' && !this.task(id).owner && this.name !== 'team-lead';
    this.#change(this.taskPath(id), (task) => ({ ...task, ...(claims && { owner: this.name }), ...changes }));
    if (!changes.owner) return;
    const { subject, description } = this.task(id);
    this.send(changes.owner, {
      type: 'task_assignment',
      taskId: String(id),
      subject,
      description,
      assignedBy: this.name,
    });
  }

  block(id, blocker) {
    this.updateTask(blocker, { blocks: [...this.task(blocker).blocks, String(id)] });
    this.updateTask(id, { blockedBy: [...this.task(id).blockedBy, String(blocker)] });
  }

  deleteTasks(...ids) {
    const mark = join(this.taskFolder, '.highwatermark');
    writeFileSync(mark, String(Math.max(readJson(mark) ?? 0, ...ids)));
    for (const id of ids) rmSync(this.taskPath(id));
  }
}

/** A host with one Claude agent. `before` gets the stand-in ahead of the mount. */
export async function claudeHost(team, hostName, agent, { version, nativeTeam, relay = {}, before } = {}) {
  const host = await team.host(hostName);
  host.configure({ relay: { rescan: '200ms', ...relay } });
  const client = new StandIn(host.root, nativeTeam ?? team.name, agent, { version });
  before?.(client);
  await host.mount([agent], { layout: 'claude-teams', options: nativeTeam && { nativeTeam } });
  return Object.assign(client, { host });
}

/** team-lead on host a and bob on host b, with their relays running. */
export async function claudePair(team, options) {
  const [lead, bob] = [
    await claudeHost(team, 'a', 'team-lead', options),
    await claudeHost(team, 'b', 'bob', options),
  ];
  await Promise.all([lead.host.startRelay(), bob.host.startRelay()]);
  await lead.lists('bob');
  return { team, lead, bob };
}
