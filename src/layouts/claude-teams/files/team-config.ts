// config.json, the client's roster. It is edited as text, a member at a time, so nothing else in it changes.
import { existsSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { z } from 'zod';
import { messageOf } from '../../../core/errors.js';
import { assertNoKeyTwice, elementsOf, membersOf, parseJson, spansOf } from '../../../core/text/json-text.js';
import { validate } from '../../../core/validate.js';
import { booleanIn, knownAs, writtenObject } from '../../../core/mail/written-fields.js';
import { decodeText } from '../../../platform/fs/decode-text.js';
import { teamNameOf } from '../aliases.js';
import { LEAD } from './paths.js';
import { isAbandoned, snapshotOf } from './shared-file.js';

const PID_SPACE = '/proc/self/ns/pid';
const TORN_MS = 100;

const memberSchema = writtenObject(
  z.looseObject({
    name: z.string().catch(''),
    /** Only on a member that the client has started. */
    backendType: z.unknown().optional(),
    isActive: z.unknown().transform(booleanIn).optional(),
    /** Only on a member that the relay has listed. */
    postrider: z.unknown().optional(),
  }),
);
export type ListedMember = z.infer<typeof memberSchema>;

const configSchema = writtenObject(
  z.object({
    name: z.string().optional().catch(undefined),
    leadSessionId: z.string().optional().catch(undefined),
    leadProcess: z.object({ pid: z.number(), procStart: z.string().optional() }).optional().catch(undefined),
    members: z.array(memberSchema),
  }),
);

export type TeamConfig = z.infer<typeof configSchema> & { text: string; version: string };

function configIn(bytes: Uint8Array): Omit<TeamConfig, 'version'> {
  const text = decodeText(bytes, 'The file');
  const config = validate(configSchema, parseJson(text, 'The file'));
  assertNoKeyTwice(text, 'The file');
  return { ...config, text };
}

/**
 * Undefined if it is missing or broken. The client overwrites it in place, which leaves it torn for a few milliseconds,
 * so a file that has only just changed is read again. That blocks the event loop, but briefly and seldom.
 */
export function readConfig(path: string): TeamConfig | undefined {
  for (const giveUpAt = performance.now() + TORN_MS; ;) {
    const { version, bytes } = snapshotOf(path);
    try {
      return bytes && { ...configIn(bytes), version };
    } catch {
      if (performance.now() > giveUpAt || isAbandoned(path, TORN_MS)) return undefined;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
    }
  }
}

export function whyNotAConfig(bytes: Uint8Array): string | undefined {
  try {
    configIn(bytes);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

export const isStartedByClient = ({ name, backendType, postrider }: ListedMember): boolean =>
  name !== '' && postrider === undefined && (name === LEAD || backendType !== undefined);

/** By their names in the team. */
export const agentsStartedIn = (config: TeamConfig | undefined): string[] | undefined =>
  config?.members.filter(isStartedByClient).map(({ name }) => teamNameOf(name));

export function rosterEntry(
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
      members: [rosterEntry(LEAD, team)],
    },
    null,
    2,
  );
}

export function withMembers(
  { text, members }: TeamConfig,
  added: object[],
  isDropped: (member: ListedMember) => boolean = () => false,
): string {
  const at = membersOf(text).findIndex(([key]) => knownAs(key, ['members']));
  const [start = 0, end = 0] = spansOf(text)[at] ?? [];
  const [open, close] = [text.indexOf('[', start), text.lastIndexOf(']', end) + 1];
  const kept = elementsOf(text.slice(open, close)).filter((_, index) => {
    const member = members[index];
    return !member || !isDropped(member);
  });
  const lineEnd = text.includes('\r\n') ? '\r\n' : '\n';
  const indent = `${lineEnd}    `;
  const all = [...kept, ...added.map((member) => JSON.stringify(member, null, 2).replaceAll('\n', indent))];
  const list = all.length === 0 ? '[]' : `[${indent}${all.join(`,${indent}`)}${lineEnd}  ]`;
  return text.slice(0, open) + list + text.slice(close);
}
