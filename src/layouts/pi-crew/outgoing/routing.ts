// Who gets a line that was written here, and in what form.
import { PostriderError } from '../../../core/errors.js';
import { assertDepth } from '../../../core/text/json-text.js';
import { assertMessageSize } from '../../../core/mail/limits.js';
import { DEFAULT_PRIORITY, type Draft } from '../../../core/mail/message.js';
import { quoted } from '../../../core/text/text.js';
import { type Kind, SENDABLE_KINDS } from '../../../core/vocabulary.js';
import { knownAs } from '../../../core/mail/written-fields.js';
import type { Member } from '../../port/mount-context.js';
import { type Crew, isPiCrewPeer } from '../crew.js';
import type { Log } from '../files/run-folder.js';
import { dataTextOf, fieldOf, LEADER, type Line, nameIn } from '../line-format.js';
import { fingerprintOf, lineKey, type LineRecord } from '../records.js';
import type { Run } from '../run.js';
import { nativeOf } from '../wire.js';
import type { ScanResult } from './scan-result.js';
import { isReplay } from './respawns.js';
import type { FoundLine } from './run-reader.js';

function kindOf(line: Line, log: Log): Kind {
  const written = [line.kind === 'message' ? undefined : line.kind, line.data?.kind].find(
    (one) => typeof one === 'string',
  );
  const unnamed = log.name === 'mailbox/steering.jsonl' ? 'steer' : 'message';
  const kind = knownAs(written?.replace('-', '_') ?? '', SENDABLE_KINDS) ?? unnamed;
  const isNudge = line.data?.source === 'nudge-agent' || line.data?.kind === 'nudge';
  return kind === 'steer' && isNudge ? 'nudge' : kind;
}

/** The member that is to have the line. Undefined while there is none. */
function addresseeOf(crew: Crew, run: Run, { log, line }: FoundLine): Member | undefined {
  // The tool starts its workers on the leader's host, wherever their tasks are mounted. So a steer goes to both.
  if (log.holds !== 'mail' && run.isMirrored && crew.isLocal(log.task) && isPiCrewPeer(crew.member(LEADER)))
    return crew.member(LEADER);
  // A worker reads its own inbox, whatever a line there says.
  const reader = log.name.endsWith('/outbox.jsonl') ? undefined : log.task;
  const fallback = !crew.holdsLeader && crew.knowsAllMembers ? LEADER : undefined;
  const names = [nameIn(line.to ?? '', run.id), reader, fallback];
  const member = names.map((name) => crew.member(name)).find(Boolean);
  // A run that a pi session has started on a worker's host is not the leader's, though its task ids are the same.
  const isPrivate = isPiCrewPeer(crew.member(LEADER)) && !run.isMirrored && run.state.hasManifest;
  return isPrivate && isPiCrewPeer(member) ? undefined : member;
}

function senderOf(crew: Crew, run: Run, { log, line }: FoundLine): string | undefined {
  const member = crew.member(nameIn(line.from ?? '', run.id));
  if (!member) return crew.defaultSenderFor(log.task);
  if (member.is === 'local') return member.name;
  throw new PostriderError('denied', `Its sender, ${quoted(member.name)}, does not live in this mount`);
}

/** Returns the team's id of the message that the line answers. */
function noteReply({ records }: Crew, run: Run, line: Line, to: string): string | undefined {
  for (const named of [fieldOf(line, 'replyTo'), fieldOf(line, 'questionId')]) {
    const key = lineKey(run.id, 'mail', named ?? '');
    const original = records.lines.get(key);
    if (!original?.link) continue;
    if (original.link.peer === to) records.lines.put(key, { ...original, isAnswered: true });
    return original.link.teamId;
  }
  return fieldOf(line, 'replyTo')?.slice(0, 256);
}

/** For a reader with one inbox, where a steer or a control request would only repeat its mailbox line. */
function repeatsMailLine({ records }: Crew, run: Run, { log, line }: FoundLine): boolean {
  const twin =
    log.holds === 'mail' ? { holds: 'steers' as const, name: `steering/${log.task ?? ''}.jsonl` } : 'mail';
  return log.holds === 'controls' || records.lines.get(lineKey(run.id, twin, line.id))?.link !== undefined;
}

function send(crew: Crew, run: Run, found: FoundLine, route: { to: Member; from: string; scan: ScanResult }) {
  const { log, line } = found;
  const { to, from, scan } = route;
  const limits = crew.context.limits();
  assertMessageSize(Buffer.byteLength(line.text), limits);
  if (line.data) assertDepth(line.text, limits.jsonDepth);
  const isNative = isPiCrewPeer(to);
  const native = isNative
    ? nativeOf({ type: 'line', run: run.id, log: log.name, text: line.text })
    : undefined;
  const kind = kindOf(line, log);
  const data = dataTextOf(line, { kind, replyTo: fieldOf(line, 'replyTo') });
  const draft: Draft = {
    from,
    to: [to.name],
    kind,
    priority: line.priority ?? DEFAULT_PRIORITY,
    replyTo: noteReply(crew, run, line, to.name),
    content: { body: line.body, data, native },
  };
  const teamId = scan.add(draft);
  crew.records.references.put(teamId, { run: run.id, line: lineKey(run.id, log, line.id), lineId: line.id });
  return { teamId, agent: from, peer: to.name, isOwn: true, isNative };
}

interface Routing {
  scan: ScanResult;
  /** The line may be older than the mount. */
  isFirstScan: boolean;
  /** Called before a line goes to another pi-crew mount. */
  shareStateWith: (agent: string) => void;
}

/** Sends a line if it is new and for somebody elsewhere. Returns its record, unless the line is refused. */
export function route(
  crew: Crew,
  run: Run,
  found: FoundLine,
  { scan, isFirstScan, shareStateWith }: Routing,
): LineRecord | undefined {
  const { log, file, number, line } = found;
  const key = lineKey(run.id, log, line.id);
  const known = crew.records.lines.get(key);
  const record: LineRecord = { fingerprint: fingerprintOf(line), log: log.name, dialect: line.dialect };
  if (known?.fingerprint === record.fingerprint && !known.isParked) return known;
  let from: string | undefined;
  try {
    if (known && known.fingerprint !== record.fingerprint) {
      from = senderOf(crew, run, found);
      throw new PostriderError('invalid', `Its id, ${quoted(line.id)}, is that of another line of this run`);
    }
    const to = addresseeOf(crew, run, found);
    const wasRead = [line.status, run.deliveries.statusOf(line.id)].includes('acknowledged');
    const isOver = !run.state.isLive || (wasRead && to !== undefined && !isPiCrewPeer(to));
    const isObsolete = known
      ? crew.holdsLeader && !known.isUnchecked && isOver
      : (isFirstScan && isOver) || (log.holds === 'steers' && isReplay(crew.records, run, found));
    const stays =
      isObsolete || to?.is === 'local' || (to && !isPiCrewPeer(to) && repeatsMailLine(crew, run, found));
    from = stays || !to ? undefined : senderOf(crew, run, found);
    if (to && from !== undefined) {
      if (isPiCrewPeer(to)) shareStateWith(to.name);
      record.link = send(crew, run, found, { to, from, scan });
      Object.assign(record, { status: line.status, repliedAt: line.repliedAt });
    } else if (!stays) {
      record.isParked = true;
      if (!crew.knowsAllMembers && (!known || known.isUnchecked)) record.isUnchecked = true;
    }
  } catch (error) {
    if (!(error instanceof PostriderError)) throw error;
    crew.reportBadInput(run, {
      file,
      line: number,
      cause: error.message,
      text: `${key} ${record.fingerprint}`,
      agent: from,
    });
    return undefined;
  }
  if (!known || !record.isParked || known.isUnchecked !== record.isUnchecked)
    crew.records.lines.put(key, record);
  if (!known) run.noteDialect(line.dialect);
  return record;
}
