import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';
import { promisify } from 'node:util';
import { isRecentEnough, OLDEST_SERVER } from '../../broker/server-config.js';
import { PostriderError } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import { cacheFolder, environment } from '../../platform/environment.js';
import type { Settings } from '../../platform/settings.js';
import { fetchBinary } from './fetch-binary.js';

const HOW_TO_INSTALL = `Install nats-server ${OLDEST_SERVER} or newer in one of these ways:
  Debian 13 or later   apt-get install nats-server
  macOS                brew install nats-server
  anywhere             download it from https://github.com/nats-io/nats-server/releases
Then put it on PATH, or name it in POSTRIDER_NATS_SERVER.`;

export type BinarySettings = Pick<Settings['hub'], 'natsServer' | 'natsReleaseUrl' | 'download'>;

async function versionOf(path: string): Promise<string | undefined> {
  const answer = await promisify(execFile)(path, ['--version'], { timeout: 10_000 }).catch(() => undefined);
  return /^nats-server: v?(\d+\.\d+\.\d+)/.exec(answer?.stdout ?? '')?.[1];
}

/** The first nats-server that is recent enough: the one named, one on PATH, the cached one, else a new download. */
export async function findBinary(
  settings: BinarySettings,
  log: Logger,
  signal?: AbortSignal,
): Promise<string> {
  const named = environment('POSTRIDER_NATS_SERVER') ?? settings.natsServer;
  const cached = join(cacheFolder(), 'nats-server');
  const folders = (environment('PATH') ?? '').split(delimiter).filter((folder) => isAbsolute(folder));
  const found = [...folders.map((folder) => join(folder, 'nats-server')), cached].filter((path) =>
    existsSync(path),
  );
  for (const path of new Set(named ? [named, ...found] : found)) {
    const version = await versionOf(path);
    if (version && isRecentEnough(version)) return path;
    if (!version && path === named) {
      throw new PostriderError(
        'invalid',
        `${path}, which POSTRIDER_NATS_SERVER or config.json names, is not a nats-server that runs`,
      );
    }
    log.warn(
      { path, version },
      `Passing over a nats-server that ${version ? `is older than ${OLDEST_SERVER}` : 'does not run'}`,
    );
  }
  if (!settings.download)
    throw new PostriderError('unsupported', `Found no nats-server to run.\n${HOW_TO_INSTALL}`);
  const releaseUrl = environment('POSTRIDER_NATS_RELEASE_URL') ?? settings.natsReleaseUrl;
  const check = async (path: string): Promise<boolean> => isRecentEnough((await versionOf(path)) ?? '0');
  try {
    await fetchBinary({ target: cached, releaseUrl, check, log, signal });
  } catch (cause) {
    const why = cause instanceof Error ? [cause, cause.cause].filter((e) => e instanceof Error) : [];
    const message = `Could not fetch nats-server: ${why.map((error) => error.message.trim()).join(': ')}`;
    throw new PostriderError('unsupported', `${message}\n${HOW_TO_INSTALL}`, { cause });
  }
  return cached;
}
