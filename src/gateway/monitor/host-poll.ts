import type { Present } from '../../broker/team/presence-poll.js';
import type { Session } from '../../broker/connection/team-link.js';
import { isoAt, SECOND } from '../../core/text/duration.js';
import { BULK_BYTES, type HostReport, MARK_SEEN_EVERY_MS } from '../../core/monitoring/host-report.js';
import type { HostStatus } from '../../core/monitoring/team-status.js';
import type { HubBacklog } from './hub-backlog.js';
import type { TrafficLog } from './traffic-log.js';
import { livesOn } from '../../core/team/session-names.js';

/** A relay's last-seen update takes two round trips, and on a slow link each may wait behind the largest record. */
const SLOWEST_LAST_SEEN_MS = 90 * SECOND;

interface PollOptions {
  withReport: boolean;
  traffic: TrafficLog;
  backlog: HubBacklog;
}

export interface PolledHost {
  host: HostStatus;
  present: Present[];
  /** Of a late host, it may be up to a minute old. */
  report?: HostReport;
  /** It is connected and has not answered, so nothing is known of its agents just now. */
  isSilent?: boolean;
  /** It has been away at least since then. */
  awaySince?: string;
}

/** Asks each host once. The result is sorted by name. */
export function pollHosts(session: Session, options: PollOptions): Promise<PolledHost[]> {
  const names = session.roster().record.hosts.map(({ name }) => name);
  return Promise.all(names.sort().map((name) => pollHost(session, name, options)));
}

async function pollHost(session: Session, name: string, options: PollOptions): Promise<PolledHost> {
  const roster = session.roster();
  const answer = await session.presencePoll.onHost(name, options);
  if (typeof answer === 'object') {
    const { report } = answer;
    const present = answer.present.filter(({ agent }) => livesOn(roster, name, agent));
    return { host: { name, online: true, lastSeen: report?.at, version: report?.release }, present, report };
  }
  const seen = await session.presence.lastSeen(name);
  const host = { name, online: false, lastSeen: seen && isoAt(seen.atMs), version: seen?.release };
  const isSilent = answer === 'silent';
  if (!seen) return { host, present: [], isSilent };

  const agents = roster.record.agents.flatMap((one) => (roster.hasFolderOn(name, one.name) ? one.name : []));
  const late = session.presencePoll.lateAnswerOf(name);
  const wasSeenLately = Date.now() - seen.atMs < MARK_SEEN_EVERY_MS + SLOWEST_LAST_SEEN_MS;
  const isBehindMail = async (): Promise<boolean> =>
    options.traffic.isUploading(name) ||
    (wasSeenLately && (await hasLargeBacklog(session, options.backlog, agents)));
  if (isSilent && (late ?? (await isBehindMail()))) {
    const present = agents.map((agent) => ({ agent }));
    return { host: { ...host, online: true, isLate: true }, present, report: late?.report, isSilent };
  }
  // It may have lasted until its next last-seen update was due.
  const awayAtMs = seen.atMs + MARK_SEEN_EVERY_MS;
  return { host, present: [], isSilent, awaySince: awayAtMs <= Date.now() ? isoAt(awayAtMs) : undefined };
}

async function hasLargeBacklog(session: Session, backlog: HubBacklog, agents: string[]): Promise<boolean> {
  const waiting = await Promise.all(agents.map((agent) => backlog.waitingFor(session, agent)));
  return waiting.reduce((sum, { bytes }) => sum + bytes, 0) >= BULK_BYTES;
}
