import { spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { accessSync, constants, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { roughly, SECOND } from '../../core/text/duration.js';
import { hasCode, messageOf } from '../../core/errors.js';
import { shellWord } from '../../core/text/text.js';
import type { MountRecord } from '../../config/host-home.js';
import { layoutNamed } from '../../layouts/registry.js';
import { statOf } from '../../platform/fs/confined-files.js';
import { assertMounted, noteDiskOf } from '../../layouts/kit/mount-root.js';
import { givesEvents } from '../../platform/fs/folder-watch.js';
import type { Settings } from '../../config/settings.js';
import { fault, type Finding, hasFault, ok, orElse, run, type CheckResult, warning } from './finding.js';

const STALE_LOCK_MS = 30 * SECOND;
/** By Linux's numbers for file systems. These give no event for a change that another machine makes. */
const SHARED_DISKS = new Map([
  [0x6969, 'NFS'],
  [0xff534d42, 'SMB'],
  [0xfe534d42, 'SMB'],
  [0x01021997, '9p'],
  [0x65735546, 'FUSE'],
  [0x786f4256, 'VirtualBox'],
]);

export async function checkMount(mount: MountRecord, settings: Settings['relay']): Promise<Finding[]> {
  const { root, layout, agents, wakes } = mount;
  function checkRoot(): CheckResult[] {
    noteDiskOf(mount);
    assertMounted(root);
    return [];
  }
  const fix = `Attach its disk or put it back, or run "postrider unmount ${shellWord(root)}"`;
  const rootFindings = await run('mount', checkRoot, fix);
  if (hasFault(rootFindings)) return rootFindings;
  const needs = () => layoutNamed(layout).needs(mount, agents);
  return [
    ...(await run('permissions', () =>
      orElse([...new Set(needs().folders)].flatMap(whyUnwritable), `The folders in ${root} are writable`),
    )),
    ...(await run('events', () => checkEvents(root, settings))),
    ...(await run('locks', () =>
      orElse([...new Set(needs().locks)].flatMap(checkLock), `No lock in ${root} is stale`),
    )),
    ...(await run('layout', () => {
      const { programs = [], lacks = [] } = needs();
      const missing = [...new Set([...programs, ...(wakes.length > 0 ? ['tmux'] : [])])].filter(
        (program) => spawnSync(program, ['-V']).error,
      );
      const faults = [
        ...missing.map((program) =>
          fault(`${root} needs ${program}, which is not on the PATH`, `Install ${program}`),
        ),
        ...lacks.map((lack) => fault(lack.text, lack.fix)),
      ];
      return orElse(faults, `${root} has what ${layout} needs`);
    })),
  ];
}

export function whyUnwritable(folder: string): CheckResult[] {
  try {
    accessSync(folder, constants.R_OK | constants.W_OK | constants.X_OK);
    return [];
  } catch (error) {
    if (hasCode(error, 'ENOENT')) return [];
    const text = `Cannot write to ${folder} (${messageOf(error).split(',')[0] ?? ''})`;
    return [fault(text, `Run the relay as its owner, or: chmod u+rwx ${shellWord(folder)}`)];
  }
}

function checkLock(path: string): CheckResult[] {
  const ageMs = Date.now() - (statOf(path)?.mtimeMs ?? Infinity);
  if (ageMs < STALE_LOCK_MS) return [];
  const fix = `Its holder has probably died. Remove it: rm -r ${shellWord(path)}`;
  return [fault(`The lock ${path} has been held for ${roughly(ageMs)}`, fix)];
}

async function checkEvents(root: string, { watch, rescan }: Settings['relay']): Promise<CheckResult> {
  if (watch === 'polling') return ok(`${root} is polled`);
  const fix = 'Set relay.watch to "polling" in config.json, and restart the relay';
  const late = `noticed only every ${rescan / SECOND}s`;
  const disk = process.platform === 'linux' ? SHARED_DISKS.get(statfsSync(root).type >>> 0) : undefined;
  if (disk) return warning(`${root} is on ${disk}, so what another machine writes there is ${late}`, fix);
  const probe = join(root, `.postrider-doctor-${randomUUID()}`);
  try {
    return (await givesEvents(root, () => writeFileSync(probe, '')))
      ? ok(`${root} gives events`)
      : warning(`${root} gives no events, so mail is ${late}`, fix);
  } catch (error) {
    // The relay need not write to the top of a mount.
    return warning(`Cannot test ${root} for events: ${messageOf(error)}`, `If mail is slow there: ${fix}`);
  } finally {
    rmSync(probe, { force: true });
  }
}
