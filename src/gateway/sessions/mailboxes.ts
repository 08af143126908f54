// One session for each mailbox. The record in the store says which, and the gateways say whether it is connected.
import { z } from 'zod';
import type { Session, TeamLink } from '../../broker/connection/team-link.js';
import type { MailboxHolder } from '../../broker/team/session-store.js';
import { hasCode, PostriderError } from '../../core/errors.js';
import { onAbort, pause } from '../../platform/async/abort.js';
import type { Service } from '../../platform/async/service.js';

/** A session whose gateway has gone, as when the hub restarts, gets this long to come back before it loses its name. */
export const RETURN_MS = 3000;
const LOOK_EVERY_MS = 100;
/** `gone`: it has ended, or says that its window has closed. `lost`: the record names a stream that no gateway has. */
const HOLDER_STATES = ['connected', 'gone', 'lost'] as const;
type HolderState = (typeof HOLDER_STATES)[number];
/** An older gateway answers with something else. */
const answerSchema = z.object({ state: z.enum(HOLDER_STATES).catch('lost') });

/** The part of a gateway's call by which it is followed and ended. */
export interface SessionCall {
  signal: AbortSignal;
  refuse(error: PostriderError): void;
}

/** One stream of a session that wants a mailbox. */
export interface Applicant extends Required<MailboxHolder> {
  call: SessionCall;
  /** A session that has gone keeps no other from its name. */
  isGone: () => boolean;
}

interface OpenCall {
  agent: string;
  /** The session's. */
  id: string;
  /** Set for the stream that holds the mailbox. */
  stream?: string;
  call: SessionCall;
}

export const sessionReplaced = (agent: string): PostriderError =>
  new PostriderError('wrong_state', `A newer session has the name "${agent}" now: open a new session`, {
    reason: 'session_replaced',
    subject: agent,
  });

const tryAgain = (agent: string): PostriderError =>
  new PostriderError('unreachable', `The session of "${agent}" is connecting again`);

export class Mailboxes implements Service {
  readonly #link: TeamLink;
  /** By their streams' ids. Each is here before its record is written, so that it is never taken for lost. */
  readonly #applicants = new Map<string, Applicant>();
  readonly #calls = new Set<OpenCall>();
  readonly #leaving = new Set<Promise<unknown>>();

  constructor(link: TeamLink) {
    this.#link = link;
  }

  start(): void {
    this.#link.on('connect', (session) =>
      session.presencePoll.answerAbout('session', async (agent) => ({
        state: await this.#checkHere(session, agent),
      })),
    );
  }

  async stop(): Promise<void> {
    await Promise.all(this.#leaving);
  }

  /** Gives the mailbox to that stream until its call ends. False if another session has it. */
  async take(
    session: Session,
    agent: string,
    applicant: Applicant,
    { isResuming = false } = {},
  ): Promise<boolean> {
    const { id, origin, stream, call } = applicant;
    this.#applicants.set(stream, applicant);
    onAbort(call.signal, () => this.#applicants.delete(stream));
    let lost: { sequence: number; at: number } | undefined;
    for (;;) {
      call.signal.throwIfAborted();
      const record = await session.agentSessions.read(agent);
      const { holder, sequence } = record;
      if (holder && holder.id !== id) {
        // Even if that one has ended: it may have handled mail that this one still holds.
        if (isResuming) return false;
        const state = holder.stream ? await this.check(session, agent) : 'gone';
        if (state === 'connected') return false;
        if (lost?.sequence !== sequence) lost = { sequence, at: performance.now() };
        if (state === 'lost' && performance.now() - lost.at < RETURN_MS) {
          await pause(LOOK_EVERY_MS, call.signal);
          continue;
        }
      }
      if (!(await session.agentSessions.replace(agent, record, { id, origin, stream }))) continue;
      this.#track(session, { agent, id, stream, call });
      onAbort(call.signal, () => this.#leave(session, agent, applicant));
      // The former holder's calls end, on every gateway, before this one reads any mail.
      if (holder) await this.check(session, agent);
      return true;
    }
  }

  /** Throws unless that session has the mailbox. The call ends as soon as another takes it. */
  async admit(session: Session, open: OpenCall, origin: string | undefined): Promise<void> {
    // First, so that a change just after the read still ends the call.
    this.#track(session, open);
    const { holder } = await session.agentSessions.read(open.agent);
    if (!holder) throw tryAgain(open.agent);
    if (holder.id !== open.id || holder.origin !== (origin ?? holder.origin))
      throw sessionReplaced(open.agent);
  }

  /** Has every gateway end the calls of former holders, and say how the present one stands. */
  async check(session: Session, agent: string): Promise<HolderState> {
    const { presencePoll } = session;
    const others = (await presencePoll.otherGateways()).map(async (gateway): Promise<HolderState> => {
      const answer = await presencePoll.askAbout(gateway, ['session', agent], answerSchema);
      if (answer === 'absent') return 'lost';
      // A gateway that does not answer may have it.
      return answer === 'silent' ? 'connected' : answer.state;
    });
    const states = await Promise.all([this.#checkHere(session, agent), ...others]);
    return HOLDER_STATES.find((state) => states.includes(state)) ?? 'lost';
  }

  async #checkHere(session: Session, agent: string): Promise<HolderState> {
    // A call that starts during the read may belong to a later holder.
    const calls = [...this.#calls].filter((open) => open.agent === agent);
    const { holder } = await session.agentSessions.read(agent);
    for (const { id, stream, call } of holder ? calls : []) {
      if (id !== holder?.id) call.refuse(sessionReplaced(agent));
      else if (stream && stream !== holder.stream) call.refuse(tryAgain(agent));
    }
    if (!holder?.stream) return 'gone';
    const applicant = this.#applicants.get(holder.stream);
    if (!applicant) return 'lost';
    return applicant.isGone() ? 'gone' : 'connected';
  }

  /** A gateway that has lost the store would not hear of a change, so its sessions must be checked again. */
  #track(session: Session, open: OpenCall): void {
    const { agent, call } = open;
    this.#calls.add(open);
    const detach = onAbort(session.signal, () => call.refuse(tryAgain(agent)));
    onAbort(call.signal, () => {
      detach();
      this.#calls.delete(open);
    });
  }

  /** Frees the mailbox, unless it is the gateway that goes, in which case the session will come back. */
  #leave({ agentSessions }: Session, agent: string, { id, origin, stream, call }: Applicant): void {
    if (hasCode(call.signal.reason, 'unreachable')) return;
    const leaving = agentSessions
      .read(agent)
      .then(
        (record) => record.holder?.stream === stream && agentSessions.replace(agent, record, { id, origin }),
      )
      // The next session then finds this one lost, which only costs it a short wait.
      .catch(() => undefined)
      .finally(() => this.#leaving.delete(leaving));
    this.#leaving.add(leaving);
  }
}
