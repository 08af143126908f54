import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { chmod, mkdir, mkdtemp, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { userInfo } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { seriesOf } from '../../broker/server/server-versions.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { syncPath } from '../../platform/fs/durable-files.js';

export const SUPPORTED_RELEASE = '2.15.1';
const RELEASE_URL = 'https://github.com/nats-io/nats-server/releases/download';
/** The Debian that has each series. Both builds run on Debian 12 and later. */
const DEBIAN_SUITES: Partial<Record<string, string>> = { '2.10': 'trixie', '2.15': 'forky' };
const GO_ARCHITECTURES: Partial<Record<string, string>> = {
  x64: 'amd64',
  ia32: '386',
  arm: 'arm7',
  ppc64: 'ppc64le',
};

interface FetchOptions {
  target: string;
  release: string;
  /** A mirror of the NATS project's releases. If set, it is used on Debian too. */
  releaseUrl: string | undefined;
  /** Gives the version of a server that will do. */
  check: (path: string) => Promise<string | undefined>;
  log: Logger;
  signal?: AbortSignal;
}

const run = promisify(execFile);

/** Puts a checked nats-server at the target, whole or not at all, and returns its version. It needs no root. */
export async function fetchBinary(options: FetchOptions): Promise<string> {
  const { target, release, releaseUrl, check, log, signal } = options;
  const series = seriesOf(release);
  await mkdir(dirname(target), { recursive: true });
  const scratch = await mkdtemp(`${target}.download-`);
  try {
    const unpacked = join(scratch, 'unpacked');
    await mkdir(unpacked);
    const suite = DEBIAN_SUITES[series];
    if (suite && !releaseUrl && (await isDebian())) {
      log.info(
        { into: target },
        `Found no nats-server ${series}; fetching it through this machine's apt mirror`,
      );
      await unpackFromApt(suite, unpacked, signal);
    } else {
      const from = `${(releaseUrl ?? RELEASE_URL).replace(/\/$/, '')}/v${release}`;
      log.info(
        { into: target, release },
        `Found no nats-server ${series}; fetching the NATS project's release`,
      );
      await unpackRelease(from, unpacked, options);
    }
    for (const name of await readdir(unpacked, { recursive: true })) {
      const path = join(unpacked, name);
      const version = basename(path) === 'nats-server' && (await check(path));
      if (!version) continue;
      await chmod(path, 0o755);
      await syncPath(path);
      await rename(path, target);
      return version;
    }
    throw new Error(`the download holds no nats-server ${series} that runs here`);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

async function isDebian(): Promise<boolean> {
  return /^ID="?debian"?$/m.test(await readFile('/etc/os-release', 'utf8').catch(() => ''));
}

/** apt runs on private lists and a private cache, and checks Debian's signatures. */
async function unpackFromApt(suite: string, into: string, signal?: AbortSignal): Promise<void> {
  const scratch = dirname(into);
  const sources = await run('apt-get', ['indextargets', '--no-release-info', '--format', '$(REPO_URI)'], {
    signal,
  });
  const mirror = sources.stdout.split('\n').find((uri) => /\/debian(\.list)?\/?$/.test(uri));
  if (!mirror) throw new Error("apt's sources name no Debian mirror");
  for (const folder of ['lists/partial', 'cache/archives/partial'])
    await mkdir(join(scratch, folder), { recursive: true });
  const source = `deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror} ${suite} main\n`;
  await writeFile(join(scratch, 'sources.list'), source);
  const options = Object.entries({
    'Dir::Etc::SourceList': join(scratch, 'sources.list'),
    'Dir::Etc::SourceParts': '/dev/null',
    'Dir::State::Lists': join(scratch, 'lists'),
    'Dir::Cache': join(scratch, 'cache'),
    'APT::Sandbox::User': userName(),
    'Acquire::Languages': 'none',
  }).flatMap(([key, value]) => ['-o', `${key}=${value}`]);
  await run('apt-get', ['-qq', ...options, 'update'], { cwd: scratch, signal });
  await run('apt-get', ['-qq', ...options, 'download', 'nats-server'], { cwd: scratch, signal });
  const [archive = 'nats-server.deb'] = (await readdir(scratch)).filter((name) => name.endsWith('.deb'));
  await run('dpkg', ['-x', join(scratch, archive), into], { signal });
}

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container's user may have no name. Only root's matters to apt.
    return 'root';
  }
}

async function unpackRelease(from: string, into: string, { release, signal }: FetchOptions): Promise<void> {
  async function download(name: string): Promise<Buffer> {
    const response = await fetch(`${from}/${name}`, { signal });
    if (!response.ok) throw new Error(`the server answered ${response.status} for ${name}`);
    return Buffer.from(await response.arrayBuffer());
  }

  const name = `nats-server-v${release}-${process.platform}-${GO_ARCHITECTURES[process.arch] ?? process.arch}.tar.gz`;
  const lines = (await download('SHA256SUMS')).toString().split('\n');
  const expected = lines.map((line) => line.trim().split(/\s+\*?/)).find(([, file]) => file === name)?.[0];
  if (!expected) throw new Error(`the release has no checksum for ${name}`);
  const archive = await download(name);
  if (createHash('sha256').update(archive).digest('hex') !== expected.toLowerCase()) {
    throw new Error(`${name} does not match its checksum`);
  }
  await writeFile(join(into, name), archive);
  await run('tar', ['-xzf', name], { cwd: into, signal });
}
