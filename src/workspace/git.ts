// Runs git, with no hook and no question to the user.
import { execFile, spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { hasCode, PostriderError } from '../core/errors.js';
import type { Chunks } from '../platform/fs/streamed-files.js';

export const SETTINGS = [
  ...['core.hooksPath=/dev/null', 'core.fsmonitor=', 'core.splitIndex=false'],
  ...['core.fsync=committed,reference', 'gc.auto=0'],
].flatMap((setting) => ['-c', setting]);

/** Set inside a git hook, these would point at some other repository. */
export const NO_OTHER_REPOSITORY = {
  GIT_DIR: undefined,
  GIT_WORK_TREE: undefined,
  GIT_INDEX_FILE: undefined,
  GIT_COMMON_DIR: undefined,
};

export interface GitResult {
  ok: boolean;
  output: Buffer;
  lines: string[];
  error: string;
  /** It was ended by a signal, so its failure says nothing about its input. */
  wasKilled: boolean;
}

/** Lines, or bytes as they are. */
type Input = string[] | Buffer | Chunks;

interface GitOptions {
  env?: NodeJS.ProcessEnv;
  signal?: AbortSignal;
}

export function optionsFor(cwd: string, env?: NodeJS.ProcessEnv): { cwd: string; env: NodeJS.ProcessEnv } {
  // A partial clone may fetch, and nobody is there to type a password.
  return {
    cwd,
    env: { ...process.env, ...NO_OTHER_REPOSITORY, LC_ALL: 'C', GIT_TERMINAL_PROMPT: '0', ...env },
  };
}

export const inOneLine = (stderr: string): string => stderr.trim().replace(/\s+/g, ' ');

export const isBelowRepository = (folder: string): boolean =>
  existsSync(join(folder, '.git')) || (folder !== dirname(folder) && isBelowRepository(dirname(folder)));

/** Git need not read all of its input, and says for itself if some is missing. */
function feed(stdin: NodeJS.WritableStream | null, input: Input): void {
  const source = Array.isArray(input) ? input.map((line) => `${line}\n`).join('') : input;
  if (stdin) pipeline(Readable.from(source), stdin).catch(() => undefined);
}

/** Git in one folder. No call has a time limit: a large repository may keep git silent for long. */
export class Git {
  readonly folder: string;
  readonly #options: GitOptions;

  /** Undefined if the folder is in no repository. */
  static async at(folder: string, options?: GitOptions): Promise<Git | undefined> {
    const git = new Git(folder, options);
    const { ok, error } = await git.try(['rev-parse', '--git-dir']);
    if (!ok && isBelowRepository(resolve(folder)))
      throw new PostriderError('wrong_state', `git cannot use ${folder}: ${error}`);
    return ok ? git : undefined;
  }

  constructor(folder: string, options: GitOptions = {}) {
    this.folder = folder;
    this.#options = options;
  }

  withEnv(env: NodeJS.ProcessEnv): Git {
    return new Git(this.folder, { ...this.#options, env: { ...this.#options.env, ...env } });
  }

  async run(args: string[], input?: Input): Promise<GitResult> {
    const result = await this.try(args, input);
    if (!result.ok) throw this.#failure(args, result.error);
    return result;
  }

  async lines(args: string[], input?: Input): Promise<string[]> {
    return (await this.run(args, input)).lines;
  }

  async line(args: string[], input?: Input): Promise<string> {
    return (await this.lines(args, input))[0] ?? '';
  }

  /** Undefined if there is no such commit here. */
  async commitAt(revision: string): Promise<string | undefined> {
    return (await this.try(['rev-parse', '--verify', '--quiet', `${revision}^{commit}`])).lines[0];
  }

  /** Where a file of git's own is. */
  async pathOf(name: string): Promise<string> {
    return resolve(this.folder, await this.line(['rev-parse', '--git-path', name]));
  }

  async *output(args: string[], input: string[]): Chunks {
    const { env, signal } = this.#options;
    const child = spawn('git', [...SETTINGS, ...args], { ...optionsFor(this.folder, env), signal });
    const ended = new Promise((done) => child.once('error', done).once('close', done));
    const stderr = text(child.stderr).catch(() => '');
    feed(child.stdin, input);
    try {
      yield* child.stdout;
      if ((await ended) !== 0) throw this.#failure(args, inOneLine(await stderr));
    } finally {
      child.kill();
    }
  }

  try(args: string[], input: Input = []): Promise<GitResult> {
    const { env, signal } = this.#options;
    const options = {
      ...optionsFor(this.folder, env),
      signal,
      encoding: 'buffer',
      maxBuffer: 2 ** 28,
    } as const;
    return new Promise((done, reject) => {
      const { stdin } = execFile('git', [...SETTINGS, ...args], options, (cause, output, stderr) => {
        const [lines, error] = [output.toString().split('\n').filter(Boolean), inOneLine(stderr.toString())];
        if (signal?.aborted) reject(new PostriderError('cancelled', 'The call was cancelled'));
        else if (hasCode(cause, 'ENOENT'))
          reject(new PostriderError('wrong_state', `Cannot run git in ${this.folder}: is it installed?`));
        else done({ ok: !cause, output, lines, error, wasKilled: Boolean(cause?.signal) });
      });
      feed(stdin, input);
    });
  }

  #failure([command = '']: string[], error: string): PostriderError {
    return new PostriderError('wrong_state', `git ${command} failed in ${this.folder}: ${error}`);
  }
}
