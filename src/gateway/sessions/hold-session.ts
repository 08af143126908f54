// TeamService.HoldSession: the stream that gives a session its name, and carries its reports.
import { randomUUID } from 'node:crypto';
import type { ServerDuplexStream } from '@grpc/grpc-js';
import { z } from 'zod';
import { PostriderError } from '../../core/errors.js';
import { problemSchema } from '../../core/monitoring/host-report.js';
import type { Registration, Roster } from '../../core/team/roster.js';
import { hubTooOld, namesFor, SESSIONS_FEATURE } from '../../core/team/session-names.js';
import { validate } from '../../core/validate.js';
import { aborted } from '../../platform/async/abort.js';
import type { HoldSessionRequest__Output as Request } from '../../rpc/generated/postrider/v1/HoldSessionRequest.js';
import type { HoldSessionResponse as Response } from '../../rpc/generated/postrider/v1/HoldSessionResponse.js';
import { MAX_REPORTED_PROBLEMS, sessionProblemFromWire } from '../../rpc/session-values.js';
import { sessionStateCodec } from '../../rpc/wire-values.js';
import { assertHost, type Caller } from '../auth/caller.js';
import type { SessionPresence } from '../presence/presence.js';
import type { Call } from '../server/calls.js';
import { type Applicant, sessionReplaced } from './mailboxes.js';
import { nameReleased, requireThroughout } from './session-access.js';
import { registrationIn } from './session-requests.js';

const idSchema = z.object({
  id: z.string().regex(/^[\w-]{16,64}$/, 'must be 16 to 64 letters, digits and "-"'),
});

export async function holdSession(
  caller: Caller,
  stream: ServerDuplexStream<Request, Response>,
  call: Call,
): Promise<void> {
  const ending = Promise.race([
    new Promise<void>((resolve) => stream.once('end', resolve)),
    aborted(call.signal),
  ]);
  let latest: Pick<SessionPresence, 'problems'> & Pick<Request, 'state'> = {
    state: 'SESSION_STATE_UNSPECIFIED',
    problems: [],
  };
  const opening = new Promise<Request>((resolve) =>
    stream.on('data', (request: Request) => {
      latest = { state: request.state, problems: problemsIn(request) };
      resolve(request);
    }),
  );
  const first = await Promise.race([opening, ending]);
  call.signal.throwIfAborted();
  if (!first) return;

  const registration = registrationIn(first, caller);
  const { wanted, client, origin } = registration;
  const state = () => sessionStateCodec.decode(latest.state);
  const applicant = {
    ...validate(idSchema, first),
    origin,
    stream: randomUUID(),
    call,
    isGone: () => state() === 'gone',
  };
  if (!(await caller.session.refreshRoster()).record.features.includes(SESSIONS_FEATURE)) throw hubTooOld();
  const { agent, busy } = first.mounted
    ? await speakForMounted(caller, call, wanted, first.agent !== '')
    : first.agent
      ? await resume(caller, applicant, registration, first.agent)
      : await takeFirstFree(caller, applicant, registration);
  if (agent) {
    const current = (): SessionPresence => ({
      present: { agent, session: { client, state: state() } },
      // A session speaks only of its own agent.
      problems: latest.problems.map((problem) => ({ ...problem, subject: agent })),
    });
    caller.presence.addSession(current, call.signal);
  }
  stream.write({ agent, wanted, busy });
  if (agent) await ending;
  call.signal.throwIfAborted();
}

function problemsIn({ problems }: Request): SessionPresence['problems'] {
  return problems
    .slice(0, MAX_REPORTED_PROBLEMS)
    .map((problem) => problemSchema.parse({ ...sessionProblemFromWire(problem), subject: '' }));
}

async function speakForMounted(
  caller: Caller,
  call: Call,
  agent: string,
  isResuming: boolean,
): Promise<Response> {
  assertHost(caller);
  const host = caller.principal.name;
  let hasBeenMounted = isResuming;
  const refusal = (): PostriderError =>
    hasBeenMounted
      ? nameReleased(agent)
      : new PostriderError('not_found', `Host ${host} has no mounted agent "${agent}"`, { subject: agent });
  await requireThroughout(caller, call, (roster) => roster.hasFolderOn(host, agent), refusal);
  hasBeenMounted = true;
  return { agent };
}

function requireName(
  caller: Caller,
  { call }: Applicant,
  registration: Registration,
  agent: string,
): Promise<void> {
  const isOwn = ({ record }: Roster): boolean =>
    namesFor(record, { ...registration, wanted: undefined }).includes(agent);
  return requireThroughout(caller, call, isOwn, () => nameReleased(agent));
}

async function resume(
  caller: Caller,
  applicant: Applicant,
  registration: Registration,
  agent: string,
): Promise<Response> {
  await requireName(caller, applicant, registration, agent);
  if (await caller.mailboxes.take(caller.session, agent, applicant, { isResuming: true })) return { agent };
  throw sessionReplaced(agent);
}

async function takeFirstFree(
  caller: Caller,
  applicant: Applicant,
  registration: Registration,
): Promise<Response> {
  const { session, mailboxes, principal } = caller;
  const names = namesFor(session.roster().record, registration);
  // A token's own name comes last if it was last used elsewhere, so that each machine finds its own mail again.
  const last =
    principal.type === 'agent' ? (await session.agentSessions.read(principal.name)).holder : undefined;
  if (last && last.origin !== applicant.origin) names.push(...names.splice(0, 1));
  for (const agent of names) {
    if (!(await mailboxes.take(session, agent, applicant))) continue;
    await requireName(caller, applicant, registration, agent);
    // It has been started again, whatever the last session said before it ended.
    await caller.presence.report(session, agent, { state: 'working' });
    return { agent };
  }
  return { busy: names };
}
