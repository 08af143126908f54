import { z } from 'zod';
import { SECOND } from '../../core/text/duration.js';
import { leftOf } from '../call.js';
import { codeField, codeReport, defineTool } from './tool.js';

/** Clients give up on a call after a minute. */
const WAIT_MS = 45 * SECOND;

export const spawn = defineTool({
  name: 'spawn',
  title: 'Start an agent',
  description:
    'Start a new agent on another machine, from one of the profiles that team lists. You get mail when it ends.',
  input: {
    profile: z.string().min(1),
    prompt: z.string().default('').describe('Its first message, with all that it needs to know'),
    name: z.string().min(1).optional(),
    host: z.string().min(1).optional().describe('Default: the one with the most room'),
    code: codeField.describe("It works on a copy of the project's files as they are now"),
  },
  async run({ code, ...input }, member, call) {
    const request = { ...input, codeFrom: code ? member.projectFolder() : undefined };
    const sent = codeReport();
    const { name, host, taskId, state } = await member.retryKeys.run(request, call, (idempotencyKey) =>
      member.client.spawns.start(
        { ...request, idempotencyKey },
        { ...sent, codeMayChange: true, waitMs: leftOf(WAIT_MS, call) },
      ),
    );
    const how = state === 'starting' ? 'is still starting' : 'has started';
    const pull = code ? ` "postrider task pull ${taskId}" gets its commits at any time.` : '';
    return `${name} ${how} on host ${host}, as task ${taskId}. "postrider stop ${name}" ends it.${pull}${sent.text()}`;
  },
});
