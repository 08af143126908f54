// Carries commits between clones. It touches no branch and no work tree, and keeps its own refs under refs/postrider/.
import { execFile, spawn, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, rmSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { hasCode, PostriderError } from '../../core/errors.js';
import { statOf } from '../fs/confined-files.js';
import { writeDurably } from '../fs/durable-files.js';
import type { Chunks } from '../fs/streamed-files.js';

const SENT = 'refs/postrider/sent';
const RECEIVED = 'refs/postrider/received';
const SETTINGS = ['core.hooksPath=/dev/null', 'core.fsync=committed,reference', 'gc.auto=0'].flatMap(
  (setting) => ['-c', setting],
);
const FILLER_BYTES = 64 * 1024;
const UNRELATED = 'The two repositories have unrelated histories: every host must be a clone of one history';

interface Result {
  ok: boolean;
  lines: string[];
  error: string;
  /** It was ended by a signal, so its failure says nothing about its input. */
  wasKilled: boolean;
}

/** What a repository that cannot use a thin bundle says of itself. */
interface KnownHistory {
  haves: string[];
  isShallow: boolean;
}

function optionsFor(cwd: string): { cwd: string; env: NodeJS.ProcessEnv } {
  // Set inside a git hook, these would point at some other repository.
  const unset = {
    GIT_DIR: undefined,
    GIT_WORK_TREE: undefined,
    GIT_INDEX_FILE: undefined,
    GIT_COMMON_DIR: undefined,
  };
  // A partial clone may fetch, and nobody is there to type a password.
  return { cwd, env: { ...process.env, ...unset, LC_ALL: 'C', GIT_TERMINAL_PROMPT: '0' } };
}

const asInput = (lines: string[]): string => lines.map((line) => `${line}\n`).join('');
const inOneLine = (stderr: string): string => stderr.trim().replace(/\s+/g, ' ');

const isBelowRepository = (folder: string): boolean =>
  existsSync(join(folder, '.git')) || (folder !== dirname(folder) && isBelowRepository(dirname(folder)));

// eslint-disable-next-line @typescript-eslint/require-await -- a file is written from an async iterable
async function* filler(bytes: number): Chunks {
  // Random, so that a disk that compresses needs the full space.
  for (let left = bytes; left > 0; left -= FILLER_BYTES) yield randomBytes(FILLER_BYTES);
}

/** The lines that a tracked file has lost since the last commit. None if git is told to overlook it, or cannot say. */
export function removedLinesOf(folder: string, file: string): string[] {
  const args = [...SETTINGS, 'diff-index', '--unified=0', 'HEAD', '--', file];
  const { status, stdout } = spawnSync('git', args, { ...optionsFor(folder), encoding: 'utf8' });
  return status === 0 ? Array.from(stdout.matchAll(/^-(?!--)(.*)/gm), ([, line = '']) => line) : [];
}

/** What git knows of a file in a work tree. */
export interface FileInGit {
  isTracked: boolean;
  isIgnored: boolean;
  /** From the top of the work tree. */
  relativePath: string;
  /** The repository's own list of files to ignore, which is never committed. */
  excludeFile: string;
}

/** Takes a real path, which need not exist. Undefined outside any work tree. */
export function fileInGit(path: string): FileInGit | undefined {
  let folder = dirname(path);
  while (!existsSync(folder)) folder = dirname(folder);
  if (!isBelowRepository(folder)) return undefined;
  const name = relative(folder, path);
  function git(...args: string[]): { ok: boolean; lines: string[] } {
    const { status, stdout, stderr, error } = spawnSync('git', args, {
      ...optionsFor(folder),
      encoding: 'utf8',
    });
    if (status === 0 || status === 1) return { ok: status === 0, lines: stdout.split('\n') };
    const cause = error?.message ?? inOneLine(stderr);
    throw new PostriderError('wrong_state', `Cannot ask git whether it tracks ${path}: ${cause}`);
  }
  const facts = git('rev-parse', '--is-inside-work-tree', '--git-path', 'info/exclude', '--show-prefix');
  const [isInside, excludeFile = '', prefix = ''] = facts.lines;
  if (isInside !== 'true') return undefined;
  return {
    isTracked: git('--literal-pathspecs', 'ls-files', '--error-unmatch', '--', name).ok,
    isIgnored: git('check-ignore', '--quiet', '--', `./${name}`).ok,
    relativePath: prefix + name,
    excludeFile: resolve(folder, excludeFile),
  };
}

/** Git says why it failed only in words. Where the disk is the cause, this throws the system's own error. */
export class Repository {
  readonly #folder: string;

  /** Undefined if the folder is in no repository. */
  static async at(folder: string): Promise<Repository | undefined> {
    const repository = new Repository(folder);
    const { ok, error } = await repository.#try(['rev-parse', '--git-dir']);
    if (!ok && isBelowRepository(resolve(folder)))
      throw new PostriderError('wrong_state', `git cannot use ${folder}: ${error}`);
    return ok ? repository : undefined;
  }

  private constructor(folder: string) {
    this.#folder = folder;
  }

  /** The whole id of a commit that is about to be sent. It is kept from then on, so that more of its history can follow. */
  async offer(abbreviation: string): Promise<string> {
    const isHex = /^[\da-f]{4,64}$/i.test(abbreviation);
    const [commit] = isHex
      ? (await this.#try(['rev-parse', '--verify', '--quiet', `${abbreviation}^{commit}`])).lines
      : [];
    if (!commit?.startsWith(abbreviation.toLowerCase())) {
      throw new PostriderError(
        'invalid',
        `The commit ${JSON.stringify(abbreviation.slice(0, 70))} is not in the sender's repository, or is not hex`,
      );
    }
    await this.#keep(SENT, commit);
    return commit;
  }

  /** Leaves out what other clones probably have. False if that is everything. */
  async writeThinBundle(commit: string, path: string): Promise<boolean> {
    const format = '--format=%(objectname) %(refname)';
    const shared = (await this.#git(['for-each-ref', format, 'refs/remotes', SENT, RECEIVED]))
      .filter((line) => !line.endsWith(` ${SENT}/${commit}`))
      .map((line) => line.split(' ', 1)[0] ?? '');
    const bases = shared.length > 0 ? shared : await this.#git(['rev-parse', `${commit}^@`]);
    return this.#writeBundle(commit, bases, path);
  }

  /** For a receiver that lacks a thin bundle's base. Only for a commit that was offered. */
  async writeWideBundle(commit: string, { haves, isShallow }: KnownHistory, path: string): Promise<void> {
    if (!(await this.#try(['show-ref', '--verify', '--quiet', `${SENT}/${commit}`])).ok) {
      throw new PostriderError('invalid', `The sender's repository has not sent commit ${commit}`);
    }
    const known = (await this.#git(['cat-file', '--batch-check'], haves)).flatMap(
      (line) => /^(\w+) commit /.exec(line)?.[1] ?? [],
    );
    if (known.length === 0 && haves.length > 0 && !isShallow) throw new PostriderError('invalid', UNRELATED);
    // A shallow clone has a commit without having its ancestors.
    if (!(await this.#writeBundle(commit, known, path))) await this.#writeBundle(commit, [], path);
  }

  /** Makes sure that this repository has the commit. Each function gives a bundle's path, and is called only if need be. */
  async receive(
    commit: string,
    bundles: { thin: () => Promise<string | undefined>; wide: (known: KnownHistory) => Promise<string> },
  ): Promise<void> {
    if (!(await this.#hasWhole(commit)) && !(await this.#unbundle(commit, await bundles.thin())).ok) {
      const bundle = await bundles.wide(await this.#knownHistory());
      const { ok, error, wasKilled } = await this.#unbundle(commit, bundle);
      if (!ok) {
        // A thin pack grows as it is stored, and gets an index.
        await this.#assertSpace('objects/pack', 2 * (statOf(bundle)?.size ?? 0));
        throw new PostriderError(
          wasKilled ? 'wrong_state' : 'invalid',
          `git cannot fetch commit ${commit}: ${error}`,
        );
      }
    }
    if (!(await this.#mayBeRelated(commit))) throw new PostriderError('invalid', UNRELATED);
    await this.#keep(RECEIVED, commit);
  }

  async #mayBeRelated(commit: string): Promise<boolean> {
    const newest = ['--count=500', '--sort=-committerdate', '--format=%(objectname)'];
    const tips = await this.#git(['for-each-ref', ...newest, 'refs/heads', 'refs/remotes']);
    if (tips.length === 0 || (await this.#isShallow())) return true;
    return (await this.#try(['merge-base', commit, ...tips])).ok;
  }

  async #writeBundle(commit: string, bases: string[], path: string): Promise<boolean> {
    const range = [`${SENT}/${commit}`, ...bases.map((base) => `^${base}`)];
    if ((await this.#git(['rev-list', '--max-count=1', '--stdin'], range)).length === 0) return false;
    await writeDurably(path, this.#output(['bundle', 'create', '-', '--stdin'], range));
    return true;
  }

  async #unbundle(commit: string, bundle: string | undefined): Promise<Omit<Result, 'lines'>> {
    if (bundle === undefined) return { ok: false, error: '', wasKilled: false };
    const result = await this.#try(['bundle', 'unbundle', bundle]);
    if (!result.ok) return result;
    return { ...result, ok: await this.#hasWhole(commit), error: 'the bundle does not hold all of it' };
  }

  async #keep(prefix: string, commit: string): Promise<void> {
    try {
      await this.#git(['update-ref', `${prefix}/${commit}`, commit]);
    } catch (error) {
      await this.#assertSpace('refs', 0);
      throw error;
    }
  }

  /** Writes as much as git had to in one of its folders, and deletes it again. */
  async #assertSpace(folder: string, bytes: number): Promise<void> {
    const [found = ''] = await this.#git(['rev-parse', '--git-path', folder]);
    const path = resolve(this.#folder, found, `.postrider-${randomBytes(8).toString('hex')}`);
    await writeDurably(path, filler(bytes + FILLER_BYTES));
    rmSync(path);
  }

  async #hasWhole(commit: string): Promise<boolean> {
    return (await this.#try(['rev-list', '--objects', '--quiet', `${commit}^{commit}`, '--not', '--all'])).ok;
  }

  async #knownHistory(): Promise<KnownHistory> {
    const recent = await this.#git(['rev-list', '--max-count=1500', '--all']);
    const roots = await this.#git(['rev-list', '--max-count=100', '--max-parents=0', '--all']);
    return { haves: [...new Set([...recent, ...roots])], isShallow: await this.#isShallow() };
  }

  async #isShallow(): Promise<boolean> {
    return (await this.#git(['rev-parse', '--is-shallow-repository']))[0] === 'true';
  }

  async #git(args: string[], input?: string[]): Promise<string[]> {
    const { ok, lines, error } = await this.#try(args, input);
    if (!ok) throw this.#failure(args, error);
    return lines;
  }

  #failure([command = '']: string[], error: string): PostriderError {
    return new PostriderError('wrong_state', `git ${command} failed in ${this.#folder}: ${error}`);
  }

  async *#output(args: string[], input: string[]): Chunks {
    const child = spawn('git', [...SETTINGS, ...args], optionsFor(this.#folder));
    const ended = new Promise((done) => child.once('error', done).once('close', done));
    const stderr = text(child.stderr).catch(() => '');
    child.stdin.on('error', () => undefined).end(asInput(input));
    try {
      yield* child.stdout;
      if ((await ended) !== 0) throw this.#failure(args, inOneLine(await stderr));
    } finally {
      child.kill();
    }
  }

  /** With no time limit: a large repository may keep git silent for long. */
  #try(args: string[], input: string[] = []): Promise<Result> {
    const options = { ...optionsFor(this.#folder), maxBuffer: 64 * 2 ** 20 };
    return new Promise((done, reject) => {
      const { stdin } = execFile('git', [...SETTINGS, ...args], options, (cause, stdout, stderr) => {
        const lines = stdout.split('\n').filter(Boolean);
        if (hasCode(cause, 'ENOENT'))
          reject(new PostriderError('wrong_state', `Cannot run git in ${this.#folder}: is it installed?`));
        else done({ ok: !cause, lines, error: inOneLine(stderr), wasKilled: Boolean(cause?.signal) });
      });
      stdin?.on('error', () => undefined).end(asInput(input));
    });
  }
}
