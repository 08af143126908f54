// Carries commits between clones. It touches no branch and no work tree, and keeps its own refs under refs/postrider/.
import { execFile } from 'node:child_process';
import type { HistoryRequest } from '../core/attachment.js';
import { hasCode, PostriderError } from '../core/errors.js';
import { MIB } from '../core/limits.js';

const SENT = 'refs/postrider/sent';
const RECEIVED = 'refs/postrider/received';
const SETTINGS = ['core.hooksPath=/dev/null', 'core.fsync=committed,reference', 'gc.auto=0'].flatMap(
  (setting) => ['-c', setting],
);
const UNRELATED = 'The two repositories have unrelated histories: every host must be a clone of one history';

interface Result {
  ok: boolean;
  lines: string[];
  error: string;
}

export type Lacking = Pick<HistoryRequest, 'haves' | 'isShallow'>;

export class Repository {
  readonly #folder: string;

  /** Undefined if the folder is in no repository. */
  static async at(folder: string): Promise<Repository | undefined> {
    const repository = new Repository(folder);
    const { ok, error } = await repository.#try(['rev-parse', '--git-dir']);
    if (!ok && !/not a git repository/i.test(error))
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
    await this.#git(['update-ref', `${SENT}/${commit}`, commit]);
    return commit;
  }

  /** Leaves out what other clones probably have. False if that is everything. */
  async writeThinBundle(commit: string, path: string): Promise<boolean> {
    const refs = await this.#git([
      'for-each-ref',
      '--format=%(objectname) %(refname)',
      'refs/remotes',
      SENT,
      RECEIVED,
    ]);
    const shared = refs
      .filter((line) => !line.endsWith(` ${SENT}/${commit}`))
      .map((line) => line.split(' ', 1)[0] ?? '');
    return this.#writeBundle(
      commit,
      shared.length > 0 ? shared : await this.#git(['rev-parse', `${commit}^@`]),
      path,
    );
  }

  /** For a receiver that lacks a thin bundle's base. Only for a commit that was offered. */
  async writeWideBundle(commit: string, { haves, isShallow }: Lacking, path: string): Promise<void> {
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
    bundles: { thin: () => Promise<string | undefined>; wide: (lacking: Lacking) => Promise<string> },
  ): Promise<void> {
    if (!(await this.#hasWhole(commit)) && !(await this.#unbundle(commit, await bundles.thin())).ok) {
      const { ok, error } = await this.#unbundle(commit, await bundles.wide(await this.#lacking()));
      if (!ok)
        throw new PostriderError(
          /space|quota|permission/i.test(error) ? 'wrong_state' : 'invalid',
          `git cannot fetch commit ${commit}: ${error}`,
        );
    }
    const tips = await this.#git([
      'for-each-ref',
      '--count=500',
      '--sort=-committerdate',
      '--format=%(objectname)',
      'refs/heads',
      'refs/remotes',
    ]);
    if (
      tips.length > 0 &&
      !(await this.#isShallow()) &&
      !(await this.#try(['merge-base', commit, ...tips])).ok
    ) {
      throw new PostriderError('invalid', UNRELATED);
    }
    await this.#git(['update-ref', `${RECEIVED}/${commit}`, commit]);
  }

  async #writeBundle(commit: string, bases: string[], path: string): Promise<boolean> {
    const range = [`${SENT}/${commit}`, ...bases.map((base) => `^${base}`)];
    if ((await this.#git(['rev-list', '--max-count=1', '--stdin'], range)).length === 0) return false;
    await this.#git(['bundle', 'create', path, '--stdin'], range);
    return true;
  }

  async #unbundle(commit: string, bundle: string | undefined): Promise<Pick<Result, 'ok' | 'error'>> {
    const result =
      bundle === undefined ? { ok: false, error: '' } : await this.#try(['bundle', 'unbundle', bundle]);
    return result.ok
      ? { ok: await this.#hasWhole(commit), error: 'the bundle does not hold all of it' }
      : result;
  }

  async #hasWhole(commit: string): Promise<boolean> {
    return (await this.#try(['rev-list', '--objects', '--quiet', `${commit}^{commit}`, '--not', '--all'])).ok;
  }

  async #lacking(): Promise<Lacking> {
    const recent = await this.#git(['rev-list', '--max-count=1500', '--all']);
    const roots = await this.#git(['rev-list', '--max-count=100', '--max-parents=0', '--all']);
    return { haves: [...new Set([...recent, ...roots])], isShallow: await this.#isShallow() };
  }

  async #isShallow(): Promise<boolean> {
    return (await this.#git(['rev-parse', '--is-shallow-repository']))[0] === 'true';
  }

  async #git(args: string[], input?: string[]): Promise<string[]> {
    const { ok, lines, error } = await this.#try(args, input);
    if (!ok)
      throw new PostriderError('wrong_state', `git ${args[0] ?? ''} failed in ${this.#folder}: ${error}`);
    return lines;
  }

  #try(args: string[], input: string[] = []): Promise<Result> {
    // Set inside a git hook, these would point at some other repository.
    const elsewhere = {
      GIT_DIR: undefined,
      GIT_WORK_TREE: undefined,
      GIT_INDEX_FILE: undefined,
      GIT_COMMON_DIR: undefined,
    };
    const options = {
      cwd: this.#folder,
      env: { ...process.env, ...elsewhere, LC_ALL: 'C' },
      maxBuffer: 64 * MIB,
    };
    return new Promise((resolve, reject) => {
      const { stdin } = execFile('git', [...SETTINGS, ...args], options, (cause, stdout, stderr) => {
        if (hasCode(cause, 'ENOENT'))
          reject(new PostriderError('wrong_state', `Cannot run git in ${this.#folder}: is it installed?`));
        else
          resolve({
            ok: !cause,
            lines: stdout.split('\n').filter(Boolean),
            error: stderr.trim().replace(/\s+/g, ' '),
          });
      });
      stdin?.on('error', () => undefined).end(input.map((line) => `${line}\n`).join(''));
    });
  }
}
