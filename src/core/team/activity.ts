// What an agent's own mail says about whether it is at work.
import { z } from 'zod';
import { fieldsIn } from '../text/json-text.js';
import type { Mail } from '../mail/message.js';
import { nameSchema } from './names.js';
import { shortened } from '../text/text.js';

export const activitySchema = z.object({
  /** `stopped`: it has approved a request to shut down. */
  state: z.enum(['working', 'idle', 'stopped']),
  summary: z.string().optional(),
  at: z.iso.datetime(),
});
export type Activity = z.infer<typeof activitySchema>;

interface ShutdownAnswer {
  approved: boolean;
  reason?: string;
  /** Which runner answers, when several share the agent's name. */
  instance?: string;
}

/** Only a plain `true` approves. */
export function shutdownAnswerIn({ body, data }: { body: string; data?: string }): ShutdownAnswer {
  const { approved, reason = body, instance } = fieldsIn(data);
  const named = nameSchema.safeParse(instance).data;
  return {
    approved: approved === true,
    ...(typeof reason === 'string' && reason !== '' && { reason }),
    ...(named && { instance: named }),
  };
}

/** Undefined if the message says nothing about the agent as a whole. */
export function activityShownBy(message: Pick<Mail, 'kind' | 'content'>): Omit<Activity, 'at'> | undefined {
  const { kind, content } = message;
  if (kind === 'idle') {
    const { summary } = fieldsIn(content.data);
    return { state: 'idle', summary: shortened(typeof summary === 'string' ? summary : content.body, 1000) };
  }
  if (kind === 'notice') return undefined;
  if (kind !== 'shutdown_response') return { state: 'working' };
  const { approved, instance } = shutdownAnswerIn(content);
  if (instance) return undefined;
  return { state: approved ? 'stopped' : 'working' };
}
