// A SwarmForge project as its launcher, helpers and daemon keep it, with real git worktrees.
import { execFileSync, spawn } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { until } from './wait.js';

const IDENTITY = { GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1' };
for (const who of ['AUTHOR', 'COMMITTER'])
  Object.assign(IDENTITY, { [`GIT_${who}_NAME`]: 'test', [`GIT_${who}_EMAIL`]: 'test@example.invalid' });

export const git = (cwd, ...args) =>
  execFileSync('git', args, {
    cwd,
    env: { ...process.env, ...IDENTITY },
    encoding: 'utf8',
    stdio: 'pipe',
  }).trim();

export function commitIn(folder, name, text = name) {
  writeFileSync(join(folder, name), text);
  git(folder, 'add', name);
  git(folder, 'commit', '-m', name);
  return git(folder, 'rev-parse', 'HEAD');
}

export function newRepository(folder) {
  mkdirSync(folder, { recursive: true });
  git(folder, 'init', '-b', 'master');
  commitIn(folder, '.gitignore', `.swarmforge/\n.worktrees/\n# ${folder}\n`);
  return folder;
}

export function headersIn(text) {
  return Object.fromEntries(
    text
      .split('\n\n')[0]
      .split('\n')
      .map((line) => line.split(/: (.*)/s).slice(0, 2)),
  );
}

export class Role {
  #sequence = 0;

  constructor(worktree, name) {
    Object.assign(this, { worktree, name });
  }

  path(...names) {
    return join(this.worktree, '.swarmforge/handoffs', ...names);
  }

  list(folder) {
    return existsSync(this.path(folder))
      ? readdirSync(this.path(folder))
          .filter((name) => name !== 'tmp')
          .sort()
      : [];
  }

  read(...names) {
    return readFileSync(this.path(...names), 'utf8');
  }

  /** Returns the file's name. With a `commit`, it is a git_handoff. A `body` of its own is one written by hand. */
  send(to, { priority = '50', message = 'A note', commit, body = message, ...more } = {}) {
    const id = `20261225T042800Z_${String(++this.#sequence).padStart(6, '0')}_from_${this.name}`;
    const own = commit
      ? { type: 'git_handoff', role: this.name, task: 'work', commit: commit.slice(0, 10) }
      : { type: 'note', message };
    const headers = Object.entries({ id, from: this.name, to, priority, ...own, ...more }).map((pair) =>
      pair.join(': '),
    );
    const name = `${priority}_${id}_to_${to.replaceAll(',', '_')}.handoff`;
    mkdirSync(this.path('outbox/tmp'), { recursive: true });
    const payload = commit ? `merge_and_process ${this.name} ${own.commit}` : body;
    writeFileSync(
      this.path('outbox/tmp', name),
      `${headers.join('\n')}\n\nRe-read your role and constitution.\n\n${payload}\n`,
    );
    renameSync(this.path('outbox/tmp', name), this.path('outbox', name));
    return name;
  }

  async receives(count) {
    await until(`${count} handoff(s) for ${this.name}`, () => this.list('inbox/new').length >= count);
    return this.list('inbox/new');
  }

  async has(folder, name) {
    await until(`${this.name}/${folder}/${name}`, () => this.list(folder).includes(name));
  }

  move(name, from, to) {
    mkdirSync(this.path('inbox', to), { recursive: true });
    renameSync(this.path('inbox', from, name), this.path('inbox', to, name));
  }

  /** Waits for a git_handoff, merges its commit by the abbreviation, and finishes it. */
  async merge() {
    const [name] = await this.receives(1);
    git(this.worktree, 'merge', '--no-edit', headersIn(this.read('inbox/new', name)).commit);
    this.move(name, 'new', 'completed');
  }
}

export class Swarm {
  constructor(root) {
    this.root = root;
  }

  state(...names) {
    return join(this.root, '.swarmforge', ...names);
  }

  /** Each role is `name` or `name:batch`. The first works in the root. Returns them by name. */
  launch(specs) {
    const rows = specs.map((spec, index) => {
      const [name, mode = 'task'] = spec.split(':');
      const path = index === 0 ? this.root : join(this.root, '.worktrees', name);
      if (!existsSync(path)) git(this.root, 'worktree', 'add', '-b', name, path);
      mkdirSync(join(path, '.swarmforge'), { recursive: true });
      return [name, index === 0 ? 'master' : name, path, `swarmforge-${name}`, name, 'codex', mode];
    });
    mkdirSync(join(this.root, 'swarmforge'), { recursive: true });
    writeFileSync(
      join(this.root, 'swarmforge/swarmforge.conf'),
      rows.map(([name, worktree]) => `window ${name} codex ${worktree}\n`).join(''),
    );
    this.copies = rows.map(([, , path]) => join(path, '.swarmforge/roles.tsv'));
    for (const copy of this.copies) writeFileSync(copy, rows.map((row) => `${row.join('\t')}\n`).join(''));
    this.roles ??= {};
    for (const [name, , path] of rows) this.roles[name] ??= new Role(path, name);
    return this.roles;
  }

  rows(copy = this.copies[0]) {
    return readFileSync(copy, 'utf8')
      .split('\n')
      .filter(Boolean)
      .map((line) => line.split('\t'));
  }

  lists(name) {
    return until(`a row for ${name}`, () =>
      this.copies.every((copy) => this.rows(copy).some(([role]) => role === name)),
    );
  }

  /** A process that only looks like the daemon, and ends with this one. `pass` does its work. */
  startDaemon(project = this.root) {
    const args = ['-c', 'read -r line', 'handoffd.bb', project];
    this.daemon = spawn('sh', args, { stdio: ['pipe', 'ignore', 'ignore'] });
    for (const handle of [this.daemon, this.daemon.stdin]) handle.unref();
    this.writePid(this.daemon.pid);
  }

  writePid(pid) {
    mkdirSync(this.state('daemon'), { recursive: true });
    writeFileSync(this.state('daemon/handoffd.pid'), `${pid}\n`);
  }

  stopDaemon() {
    rmSync(this.state('daemon/handoffd.pid'));
    this.daemon?.kill();
  }

  /** `wake` throws as tmux would. `whileHalfWritten` runs in the middle of each inbox write. */
  async pass({ wake, whileHalfWritten }) {
    const rows = this.rows();
    for (const sender of Object.values(this.roles)) {
      for (const name of sender.list('outbox').filter((file) => file.endsWith('.handoff'))) {
        const text = sender.read('outbox', name);
        let outcome = 'sent';
        try {
          for (const recipient of headersIn(text).to.split(',')) {
            const [, , worktree, session] = rows.find(([role]) => role === recipient) ?? [];
            if (!worktree) throw new Error(`unknown recipient ${recipient}`);
            const target = new Role(worktree, recipient);
            const copy = text.replace(
              '\n\n',
              `\nrecipient: ${recipient}\nenqueued_at: ${new Date().toISOString()}\n\n`,
            );
            mkdirSync(target.path('inbox/new'), { recursive: true });
            writeFileSync(target.path('inbox/new', name), copy.slice(0, copy.indexOf('\n\n') + 2));
            await whileHalfWritten?.();
            writeFileSync(target.path('inbox/new', name), copy);
            wake(session);
          }
        } catch (error) {
          outcome = 'failed';
          writeFileSync(sender.path('outbox', `${name}.error`), `${error.message}\n`);
        }
        mkdirSync(sender.path(outcome), { recursive: true });
        renameSync(sender.path('outbox', name), sender.path(outcome, name));
      }
    }
  }
}

/** A host with a clone of `origin`, or a repository of its own, and those roles launched and mounted. */
export async function swarmHost(team, name, roles, { origin, ...mountOptions } = {}) {
  const host = await team.host(name);
  host.configure({ relay: { rescan: '200ms' } });
  if (origin) git(origin, 'clone', origin, host.root);
  else newRepository(host.root);
  const swarm = Object.assign(new Swarm(host.root), { host });
  swarm.launch(roles);
  await host.mount([], { layout: 'swarmforge', ...mountOptions });
  return swarm;
}
