import type { Present } from '../../broker/team/presence-poll.js';
import type { Session } from '../../broker/connection/team-link.js';
import { isoAt, SECOND } from '../../core/text/duration.js';
import { BULK_BYTES, type HostReport, MARK_SEEN_EVERY_MS } from '../../core/monitoring/host-report.js';
import type { HostStatus } from '../../core/monitoring/team-status.js';
import type { HubBacklog } from './hub-backlog.js';
import type { TrafficLog } from './traffic-log.js';

/** A relay's mark takes two round trips, and on a slow link each may wait behind the largest record. */
const SLOWEST_MARK_MS = 90 * SECOND;

interface Calling {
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

/** By name. Each is asked once. */
export function pollHosts(session: Session, how: Calling): Promise<PolledHost[]> {
  const names = session.roster().record.hosts.map(({ name }) => name);
  return Promise.all(names.sort().map((name) => callOn(session, name, how)));
}

async function callOn(session: Session, name: string, how: Calling): Promise<PolledHost> {
  const roster = session.roster();
  const answer = await session.rollCall.onHost(name, how);
  if (typeof answer === 'object') {
    const { report } = answer;
    const present = answer.present.filter(({ agent }) => roster.hasFolderOn(name, agent));
    return { host: { name, online: true, lastSeen: report?.at, version: report?.release }, present, report };
  }
  const seen = await session.presence.lastSeen(name);
  const host = { name, online: false, lastSeen: seen && isoAt(seen.atMs), version: seen?.release };
  const isSilent = answer === 'silent';
  if (!seen) return { host, present: [], isSilent };

  const agents = roster.record.agents.flatMap((one) => (roster.hasFolderOn(name, one.name) ? one.name : []));
  const late = session.rollCall.lateAnswerOf(name);
  const isMarking = Date.now() - seen.atMs < MARK_SEEN_EVERY_MS + SLOWEST_MARK_MS;
  const isBehindMail = async (): Promise<boolean> =>
    how.traffic.isUploading(name) || (isMarking && (await hasLargeBacklog(session, how.backlog, agents)));
  if (isSilent && (late ?? (await isBehindMail()))) {
    const present = agents.map((agent) => ({ agent }));
    return { host: { ...host, online: true, isLate: true }, present, report: late?.report, isSilent };
  }
  // It may have lasted until its next mark was due.
  const awayAtMs = seen.atMs + MARK_SEEN_EVERY_MS;
  return { host, present: [], isSilent, awaySince: awayAtMs <= Date.now() ? isoAt(awayAtMs) : undefined };
}

async function hasLargeBacklog(session: Session, backlog: HubBacklog, agents: string[]): Promise<boolean> {
  const waiting = await Promise.all(agents.map((agent) => backlog.waitingFor(session, agent)));
  return waiting.reduce((sum, { bytes }) => sum + bytes, 0) >= BULK_BYTES;
}
