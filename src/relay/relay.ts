import { messageOf, PostriderError } from '../core/errors.js';
import type { HostReport } from '../core/host-report.js';
import type { Logger } from '../core/logger.js';
import type { HostHome } from '../identity/host-home.js';
import { noteDiskOf } from '../platform/confined-files.js';
import { FolderWatch } from '../platform/folder-watch.js';
import { Loop } from '../platform/loop.js';
import { holdLock } from '../platform/process-lock.js';
import type { Settings } from '../platform/settings.js';
import { aborted, pause, Scope, within } from '../platform/waiting.js';
import { arrivalCounter } from './inbound/arrival-counter.js';
import { Journal } from './journal.js';
import { TeamRelay, type TeamRelayOptions } from './team-relay.js';

export interface RelayOptions extends Pick<TeamRelayOptions, 'onReceipt'> {
  home: HostHome;
  settings: Settings['relay'];
  log: Logger;
  signal: AbortSignal;
  /** Called once the mounts are served, whether or not the hub can be reached. */
  onReady: () => void;
  /** Given the way to get each team's report, and undefined while the journal cannot be written. */
  onReports?: (reports: (() => HostReport[]) | undefined) => void;
}

/** Serves every mount of a home until the signal is aborted. */
export async function runRelay(options: RelayOptions): Promise<void> {
  const { home, log, signal } = options;
  const unlock = await holdLock(home.relayLockFolder, `Another relay is already running on ${home.folder}`);
  const state = { hasServed: false, isWaiting: false };
  const onReady = (): void => {
    if (!state.hasServed) options.onReady();
    Object.assign(state, { hasServed: true, isWaiting: false });
  };
  try {
    // A journal that cannot be written, as on a full disk, is handled like a crash: all state is rebuilt from it.
    while (!signal.aborted) {
      await serveWithJournal({ ...options, onReady }).catch((error: unknown) => {
        if (!state.hasServed) throw error;
        if (!state.isWaiting)
          log.error({ cause: messageOf(error) }, 'Cannot write the journal; mail waits until it can');
        state.isWaiting = true;
        return pause(1000, signal);
      });
    }
  } finally {
    await unlock();
  }
}

async function serveWithJournal(options: RelayOptions): Promise<void> {
  const { home, settings, log, signal, onReady, onReports, onReceipt } = options;
  const journal = await Journal.open(home.journalFolder);
  const nextArrival = arrivalCounter(journal);
  const teams = new Map<string, { relay: TeamRelay; secret: string; mounts?: string }>();

  async function serveMounts(): Promise<void> {
    const allMounts = home.mounts();
    allMounts.forEach(noteDiskOf);
    const memberships = home.memberships();
    const orphan = allMounts.find((mount) => !memberships.some(({ team }) => team === mount.team));
    if (orphan)
      throw new PostriderError(
        'wrong_state',
        `${orphan.root} is mounted for a team that this home is not in`,
      );
    for (const [name, { relay, secret }] of teams) {
      // The team was deleted. One of the same name may have taken its place.
      if (memberships.some((membership) => membership.secret === secret)) continue;
      teams.delete(name);
      await relay.stop();
    }
    for (const membership of memberships) {
      const { team: name } = membership;
      const mounts = allMounts.filter(({ team }) => team === name);
      // A team whose mounts are all gone may still have mail to send and receipts to give.
      if (mounts.length === 0 && !teams.has(name) && !home.savedRoster(name)) continue;
      const teamOptions = {
        home,
        membership,
        journal,
        nextArrival,
        settings,
        onReceipt,
        log: log.child({ team: name }),
      };
      const team = teams.get(name) ?? { relay: await openTeam(teamOptions), secret: membership.secret };
      teams.set(name, team);
      if (team.mounts === JSON.stringify(mounts)) continue;
      await team.relay.serve(mounts);
      team.mounts = JSON.stringify(mounts);
      log.info(
        { team: name, agents: mounts.flatMap(({ agents }) => agents) },
        `Serving ${mounts.length} mount(s)`,
      );
    }
  }

  const follower = new Loop({
    job: "read this home's mounts",
    log,
    run: serveMounts,
    everyMs: settings.rescan,
  });
  let watch: FolderWatch | undefined;
  try {
    await serveMounts();
    watch = new FolderWatch(home.folder, follower.wake, { backend: settings.watch, log });
    follower.wake();
    onReports?.(() => [...teams.values()].map(({ relay }) => relay.reporter.report()));
    onReady();
    await within(new Scope([signal, journal.broken]), aborted);
    journal.broken.throwIfAborted();
  } finally {
    onReports?.(undefined);
    await Promise.all([watch?.close(), follower.stop()]);
    await Promise.allSettled([...teams.values()].map(({ relay }) => relay.stop()));
    await journal.close();
  }
}

/** What the journal holds for a deleted team must not reach a new one of the same name. */
async function openTeam(options: TeamRelayOptions): Promise<TeamRelay> {
  const { journal, membership, log } = options;
  const { team, signingKeys } = membership;
  const identities = journal.table<string>('@identity');
  if ((identities.get(team) ?? signingKeys.public) !== signingKeys.public) {
    log.warn(
      {},
      'This host has joined anew, after a revocation or the deletion of its team. The earlier journal is dropped',
    );
    const records = journal.table(team);
    for await (const [key] of records.entries()) records.delete(key);
  }
  identities.put(team, signingKeys.public);
  return new TeamRelay(options);
}
