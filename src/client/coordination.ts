import { randomUUID } from 'node:crypto';
import { shutdownAnswerIn } from '../core/team/activity.js';
import { hasCode, PostriderError } from '../core/errors.js';
import type { Agent } from '../core/vocabulary.js';
import { Scope, within } from '../platform/async/abort.js';
import type { Agent__Output as WireAgent } from '../rpc/generated/postrider/v1/Agent.js';
import type { Message__Output as WireMessage } from '../rpc/generated/postrider/v1/Message.js';
import { teamService } from '../rpc/services.js';
import { sessionFromWire } from '../rpc/session-values.js';
import { agentStateCodec, isoOf } from '../rpc/wire-values.js';
import type { Channel } from './transport/channel.js';
import { dataToWire, duration, requiredText, text, wholeNumber } from './fields.js';
import { messageFromWire, unlessUnreachable } from './receive.js';
import { resumedStream } from './transport/resumed-stream.js';
import type {
  AttendOptions,
  CallOptions,
  Message,
  OutgoingQuestion,
  ShutdownResult,
  WaitingOptions,
} from './types.js';

const PRESENCE_POLL_EVERY_MS = 3000;
/** A runner that misses this many polls in a row has died, and is not just between two gateways. */
const MAX_MISSED_POLLS = 4;

export function agentFromWire(wire: WireAgent): Agent {
  const { name, host, layout, state, stateSeen, summary, since, instances, taskIds, session } = wire;
  return {
    ...{
      name,
      ...(host && { host }),
      ...(layout && { layout }),
      state: agentStateCodec.decode(state) ?? 'working',
      ...(stateSeen !== undefined && { stateSeen }),
    },
    ...{ ...(summary && { summary }), ...(since && { since: isoOf(since) }), instances, taskIds },
    ...(session && { session: sessionFromWire(session) }),
  };
}

export async function listAgents(channel: Channel, { signal }: CallOptions): Promise<Agent[]> {
  return (await channel.call(teamService.ListAgents, () => ({}), { signal })).agents.map(agentFromWire);
}

function repliesIn({ replies }: { replies: WireMessage[] }): Message[] {
  const messages = replies.map(messageFromWire);
  const returned = messages.find(({ kind }) => kind === 'notice');
  if (returned) throw new PostriderError('not_found', returned.body.split('\n', 1)[0] ?? '');
  return messages;
}

export async function ask(
  channel: Channel,
  question: OutgoingQuestion,
  options: WaitingOptions,
): Promise<Message | undefined> {
  const { agent: from, waitMs = Infinity, onSent, signal } = options;
  if (!(waitMs >= 0)) throw new PostriderError('invalid', '"waitMs" must be a number, 0 or more');
  const request = {
    to: requiredText('to', question.to),
    body: requiredText('body', question.body),
    priority: wholeNumber('priority', question.priority),
    dataJson: dataToWire(question),
    idempotencyKey: text('idempotencyKey', question.idempotencyKey) || randomUUID(),
    taskId: wholeNumber('taskId', question.taskId),
    from,
  };
  const { id } = await channel.call(teamService.Ask, () => request, { signal });
  onSent?.(id);
  const giveUp = (until?: AbortSignal) =>
    channel.call(teamService.AwaitReplies, () => ({ id, giveUp: true }), { signal: until });
  try {
    const waited = await channel.callUntil(
      teamService.AwaitReplies,
      (leftMs) => ({ id, wait: duration('waitMs', leftMs) }),
      {
        signal,
        waitMs,
        isDone: ({ replies, givenUp }) => replies.length > 0 || givenUp,
      },
    );
    return repliesIn(waited.replies.length > 0 ? waited : await giveUp(signal))[0];
  } catch (error) {
    if (!hasCode(error, 'cancelled')) throw error;
    // Giving up acknowledges an answer that came first, so that one must be returned.
    const last = await within(new Scope([], 2000), giveUp).catch(() => undefined);
    if (last?.replies.length) return repliesIn(last)[0];
    throw error;
  }
}

export async function shutdown(
  channel: Channel,
  to: string,
  options: WaitingOptions & { reason?: string },
): Promise<ShutdownResult | undefined> {
  const { agent: from, reason = 'Please shut down.', waitMs = Infinity, onSent, signal } = options;
  const waitEndsAt = performance.now() + waitMs;
  const instancesNow = async () =>
    (await listAgents(channel, { signal })).find(({ name }) => name === to)?.instances ?? [];
  const missedPolls = new Map((await instancesNow()).map((instance) => [instance, 0]));
  const hadRunners = missedPolls.size > 0;
  const request = {
    to,
    from,
    body: reason,
    kind: 'KIND_SHUTDOWN_REQUEST',
    priority: 0,
    idempotencyKey: randomUUID(),
  } as const;
  const { id } = await channel.call(teamService.Ask, () => request, { signal });
  onSent?.(id);

  let responses: ShutdownResult['responses'] = [];
  for (;;) {
    const seen = responses.length;
    const leftMs = Math.max(0, waitEndsAt - performance.now());
    const waiting = { signal, waitMs: Math.min(leftMs, PRESENCE_POLL_EVERY_MS) };
    const update = await channel
      .call(teamService.AwaitReplies, (ms) => ({ id, seen, wait: duration('waitMs', ms) }), waiting)
      .catch((error: unknown) => (leftMs > 0 ? unlessUnreachable(error) : Promise.reject(error as Error)));
    if (update)
      responses = repliesIn(update).map(({ body, dataJson }) => shutdownAnswerIn({ body, data: dataJson }));
    const online =
      update && responses.length === seen && hadRunners
        ? await instancesNow().catch(unlessUnreachable)
        : undefined;
    for (const [instance, missed] of missedPolls) {
      if (online) missedPolls.set(instance, online.includes(instance) ? 0 : missed + 1);
      if (missed === MAX_MISSED_POLLS || responses.some((response) => response.instance === instance))
        missedPolls.delete(instance);
    }
    const approved = responses.every((response) => response.approved);
    if (!approved || (missedPolls.size === 0 && responses.length > 0)) return { approved, responses };
    if (leftMs > 0 && (!hadRunners || missedPolls.size > 0)) continue;
    await channel.call(teamService.AwaitReplies, () => ({ id, seen: 2 ** 31, giveUp: true }), { signal });
    return undefined;
  }
}

export async function attend(
  channel: Channel,
  { instance, codeQueue, agent, signal }: AttendOptions,
): Promise<AsyncGenerator<Message, void, undefined>> {
  const request = { instance: requiredText('instance', instance), codeQueue, agent, resumeToken: '' };
  const responses = resumedStream(channel, teamService.Attend, () => request, { signal });
  request.resumeToken = (await responses.next()).value?.resumeToken ?? '';
  return (async function* () {
    for await (const { shutdownRequest, resumeToken } of responses) {
      request.resumeToken = resumeToken;
      if (shutdownRequest) yield messageFromWire(shutdownRequest);
    }
  })();
}
