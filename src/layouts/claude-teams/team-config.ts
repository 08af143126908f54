// config.json, the client's roster. It is edited as text, a member at a time, so nothing else in it changes.
import { existsSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { applyEdits, modify } from 'jsonc-parser';
import { z } from 'zod';
import { decodeText } from '../../platform/decode-text.js';
import { LEAD } from './paths.js';
import { snapshotOf } from './shared-file.js';

const PID_SPACE = '/proc/self/ns/pid';

const memberSchema = z.looseObject({
  name: z.string().catch(''),
  /** Only on a member that the client has started. */
  backendType: z.unknown().optional(),
  isActive: z.unknown().optional(),
  /** Only on a member that the relay has listed. */
  postrider: z.unknown().optional(),
});
export type ListedMember = z.infer<typeof memberSchema>;

const configSchema = z.object({
  name: z.string().optional().catch(undefined),
  leadSessionId: z.string().optional().catch(undefined),
  members: z.array(memberSchema),
});

export type TeamConfig = z.infer<typeof configSchema> & { text: string; version: string };

/** Undefined if it is missing, being written, or broken. */
export function readConfig(path: string): TeamConfig | undefined {
  const { version, bytes } = snapshotOf(path);
  try {
    const text = decodeText(bytes ?? Buffer.alloc(0), path);
    return { ...configSchema.parse(JSON.parse(text)), text, version };
  } catch {
    return undefined;
  }
}

export const isStartedByClient = ({ name, backendType, postrider }: ListedMember): boolean =>
  postrider === undefined && (name === LEAD || backendType !== undefined);

export function listing(
  name: string,
  team: string,
  agentType = name === LEAD ? LEAD : 'general-purpose',
): object {
  return {
    agentId: `${name}@${team}`,
    name,
    agentType,
    joinedAt: Date.now(),
    tmuxPaneId: '',
    cwd: '',
    subscriptions: [],
    postrider: true,
  };
}

/**
 * A lead with a fixed session id takes a random name if its team's folder is there already, unless that was left
 * by a lead that has died. So a config.json that is to be taken over names a process that cannot be alive.
 */
function deadLead(): object | undefined {
  if (!existsSync(PID_SPACE)) return undefined;
  return {
    pid: 2 ** 22 + 1,
    pidSpace: `${hostname()}#${readlinkSync(PID_SPACE)}`,
    claimedAt: Date.now(),
    procStart: '1',
  };
}

export function newConfigText(team: string, { awaitsLead = false } = {}): string {
  const leadProcess = awaitsLead && team.startsWith('session-') ? deadLead() : undefined;
  return JSON.stringify(
    {
      name: team,
      createdAt: Date.now(),
      leadAgentId: `${LEAD}@${team}`,
      leadProcess,
      members: [listing(LEAD, team)],
    },
    null,
    2,
  );
}

export function withMembers(
  { text, members }: TeamConfig,
  added: object[],
  isDropped: (member: ListedMember) => boolean,
): string {
  const formattingOptions = { insertSpaces: true, tabSize: 2 };
  let edited = text;
  for (const member of added)
    edited = applyEdits(edited, modify(edited, ['members', -1], member, { formattingOptions }));
  for (const [index, member] of [...members.entries()].reverse()) {
    if (isDropped(member))
      edited = applyEdits(edited, modify(edited, ['members', index], undefined, { formattingOptions }));
  }
  return edited;
}
