import { cpSync, existsSync, readdirSync, renameSync, rmSync, statfsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Inventory } from '../../broker/server/inventory.js';
import { messageOf, PostriderError } from '../../core/errors.js';
import { MIB } from '../../core/mail/limits.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { syncPath } from '../../platform/fs/durable-files.js';
import type { Binary } from './find-binary.js';
import type { ServerChoice, UpgradePlan } from './server-choice.js';

const COPY = 'before-upgrade';

interface Upgrade extends UpgradePlan {
  folder: string;
  choice: ServerChoice;
  log: Logger;
  signal: AbortSignal;
  /** Runs that server on the store, out of everybody else's reach, and stops it again. */
  inspect: (binary: Binary) => Promise<Inventory>;
}

/**
 * Moves a single server's store, which nothing is running. The record says `upgrading` from when the copy is
 * on disk until the check has passed, and the new server serves nobody in between. So going back loses nothing.
 */
export async function upgradeStore(upgrade: Upgrade): Promise<void> {
  const { folder, old, next, choice, log, signal, inspect } = upgrade;
  const [original, copy] = [join(folder, 'jetstream'), join(folder, COPY)];
  if (!existsSync(original)) return choice.remember(next);
  const before = await inspect(old);
  await copyDurably(original, copy);
  await choice.remember(old, { upgrading: true });
  try {
    assertSame(before, await inspect(next));
  } catch (cause) {
    await undoUpgrade(folder, choice, log);
    signal.throwIfAborted();
    throw new PostriderError(
      'wrong_state',
      `The upgrade to nats-server ${next.version} failed: ${messageOf(cause)}. The store is as it was, and "postrider hub" runs it on ${old.version}`,
      { cause },
    );
  }
  await syncTree(original);
  await choice.remember(next);
  log.info(
    { streams: before.size },
    `The store is whole on nats-server ${next.version}. Delete ${copy} once you no longer need it`,
  );
}

/** Puts the copy back if an upgrade has not finished. It needs no room, and is safe to repeat. */
export async function undoUpgrade(folder: string, choice: ServerChoice, log: Logger): Promise<void> {
  const { server, upgrading } = choice.record.read() ?? {};
  if (!server || !upgrading) return;
  const [original, copy] = [join(folder, 'jetstream'), join(folder, COPY)];
  if (existsSync(copy)) {
    rmSync(original, { recursive: true, force: true });
    renameSync(copy, original);
  }
  await syncPath(folder);
  await choice.remember(server);
  log.warn({}, `An upgrade did not finish, so the store is back on nats-server ${server.version}`);
}

/** Keeps a cluster member's store as the copy. Safe to repeat. */
export async function setClusterStoreAside(folder: string): Promise<void> {
  const [store, copy] = [join(folder, 'cluster'), join(folder, COPY)];
  if (!existsSync(store)) return;
  rmSync(copy, { recursive: true, force: true });
  renameSync(store, copy);
  await syncPath(folder);
}

function assertSame(before: Inventory, after: Inventory): void {
  for (const [stream, contents] of before)
    if (after.get(stream) !== contents)
      throw new Error(`${stream} had ${contents}, and then ${after.get(stream) ?? 'was missing'}`);
}

const treeOf = (folder: string): string[] => [
  folder,
  ...readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) => join(folder, name)),
];

export async function syncTree(folder: string): Promise<void> {
  for (const path of [...treeOf(folder), dirname(folder)]) await syncPath(path);
}

async function copyDurably(from: string, to: string): Promise<void> {
  rmSync(to, { recursive: true, force: true });
  const needed = treeOf(from).reduce((sum, path) => sum + statSync(path).size, 0);
  const { bavail, bsize } = statfsSync(dirname(to));
  if (bavail * bsize < needed)
    throw new PostriderError(
      'exhausted',
      `A copy of the store takes ${Math.ceil(needed / MIB)} MiB of free disk in ${dirname(to)}. Nothing was changed`,
    );
  try {
    cpSync(from, to, { recursive: true });
    await syncTree(to);
  } catch (error) {
    rmSync(to, { recursive: true, force: true });
    throw error;
  }
}
