import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';
import { promisify } from 'node:util';
import { isRecentEnough, OLDEST_SERVER } from '../../broker/server/server-config.js';
import { isSupported, seriesOf, SUPPORTED_SERIES } from '../../broker/server/server-versions.js';
import { PostriderError } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { cacheFolder, environment } from '../../config/environment.js';
import type { Settings } from '../../config/settings.js';
import { fetchBinary, SUPPORTED_RELEASE } from './fetch-binary.js';

const howToInstall = (series: string): string => `Install nats-server ${series} in one of these ways:
  Debian     apt-get install nats-server, if yours has that version
  macOS      brew install nats-server, likewise
  anywhere   download it from https://github.com/nats-io/nats-server/releases
Then put it on PATH, or name it in POSTRIDER_NATS_SERVER.`;

type BinarySettings = Pick<Settings['hub'], 'natsServer' | 'natsReleaseUrl' | 'download'>;

export interface SearchOptions {
  settings: BinarySettings;
  log: Logger;
  signal?: AbortSignal;
}

export interface Binary {
  path: string;
  version: string;
  isNamed?: boolean;
}

async function versionOf(path: string): Promise<string | undefined> {
  const answer = await promisify(execFile)(path, ['--version'], { timeout: 10_000 }).catch(() => undefined);
  return /^nats-server: v?(\d+\.\d+\.\d+)/.exec(answer?.stdout ?? '')?.[1];
}

/** Each series has a file of its own, since hubs on different ones may share the cache. */
const cachedAs = (version: string): string => join(cacheFolder(), `nats-server-${seriesOf(version)}`);

/** Every server here that is recent enough: the one named, those on PATH, the cached ones, and then `others`. */
export async function installedServers(
  { settings, log }: SearchOptions,
  others: string[] = [],
): Promise<Binary[]> {
  const named = environment('POSTRIDER_NATS_SERVER') ?? settings.natsServer;
  const folders = (environment('PATH') ?? '').split(delimiter).filter((folder) => isAbsolute(folder));
  const found = [
    // Postrider 0.1 cached its server under the plain name.
    ...[...folders, cacheFolder()].map((folder) => join(folder, 'nats-server')),
    cachedAs(SUPPORTED_SERIES),
    ...others,
  ].filter((path) => existsSync(path));
  const paths = [...new Set(named ? [named, ...found] : found)];
  const versions = await Promise.all(paths.map(versionOf));
  return paths.flatMap((path, at) => {
    const version = versions[at];
    if (version && isRecentEnough(version)) return { path, version, isNamed: path === named };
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
    return [];
  });
}

/** That release, or Debian's of its series, from the cache if it has been fetched before. */
export async function fetchServer(
  { settings, log, signal }: SearchOptions,
  release = SUPPORTED_RELEASE,
): Promise<Binary> {
  const [path, series] = [cachedAs(release), seriesOf(release)];
  const fits = async (file: string): Promise<string | undefined> => {
    const version = (await versionOf(file)) ?? '0';
    // Debian's testing suite moves on.
    const isWanted = series === SUPPORTED_SERIES ? isSupported(version) : seriesOf(version) === series;
    return isWanted && isRecentEnough(version) ? version : undefined;
  };
  const cached = await fits(path);
  if (cached) return { path, version: cached };
  if (!settings.download)
    throw new PostriderError(
      'unsupported',
      `Found no nats-server ${series} to run.\n${howToInstall(series)}`,
    );
  const releaseUrl = environment('POSTRIDER_NATS_RELEASE_URL') ?? settings.natsReleaseUrl;
  try {
    return {
      path,
      version: await fetchBinary({ target: path, release, releaseUrl, check: fits, log, signal }),
    };
  } catch (cause) {
    signal?.throwIfAborted();
    const why = cause instanceof Error ? [cause, cause.cause].filter((e) => e instanceof Error) : [];
    const message = `Could not fetch nats-server: ${why.map((error) => error.message.trim()).join(': ')}`;
    throw new PostriderError('unsupported', `${message}\n${howToInstall(series)}`, { cause });
  }
}

/** For a new store: the one named, else a supported one, fetched if need be. An old one is the last resort. */
export async function findServer(search: SearchOptions): Promise<Binary> {
  const installed = await installedServers(search);
  const found = installed.find(({ isNamed, version }) => isNamed === true || isSupported(version));
  try {
    return found ?? (await fetchServer(search));
  } catch (error) {
    const [old] = installed;
    if (!old || !(error instanceof PostriderError) || search.signal?.aborted) throw error;
    search.log.warn({ cause: error.message }, `Falling back to nats-server ${old.version}`);
    return old;
  }
}

export async function findBinary(
  settings: BinarySettings,
  log: Logger,
  signal?: AbortSignal,
): Promise<string> {
  return (await findServer({ settings, log, signal })).path;
}
