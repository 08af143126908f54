// What a lead's client runs in each teammate's pane. Of its arguments and its environment, which holds the lead's
// API key, only the name and the permission mode leave this machine.
import { randomUUID } from 'node:crypto';
import { readlinkSync } from 'node:fs';
import { basename } from 'node:path';
import { parseArgs } from 'node:util';
import { AdminClient } from '../../../client/admin-client.js';
import { retryThroughOutage } from '../../../client/outages.js';
import { Postrider } from '../../../client/postrider.js';
import type { NewAgent } from '../../../client/spawns/spawn-types.js';
import { environment } from '../../../config/environment.js';
import { type HostHome, type Membership, type MountRecord, tokenOf } from '../../../config/host-home.js';
import { attempt, hasCode, hasReason, messageOf } from '../../../core/errors.js';
import { sentCodeText } from '../../../core/task/code-text.js';
import { MINUTE, SECOND } from '../../../core/text/duration.js';
import { isName, POSTMASTER } from '../../../core/team/names.js';
import type { RosterProfile } from '../../../core/team/profiles.js';
import { FORMAT_VERSION } from '../../../core/validate.js';
import { releaseAgents } from '../../../host/agent-names.js';
import { entryFrom, entryJson } from '../../../layouts/claude-teams/files/inbox-file.js';
import { InboxReader } from '../../../layouts/claude-teams/files/inbox-reader.js';
import { LEAD } from '../../../layouts/claude-teams/files/paths.js';
import { replaceShared } from '../../../layouts/claude-teams/files/shared-file.js';
import {
  isStartedByClient,
  type ListedMember,
  readConfig,
  withMembers,
} from '../../../layouts/claude-teams/files/team-config.js';
import { textIn } from '../../../layouts/claude-teams/outgoing/outgoing-entry.js';
import { isRunning, type ProjectMount } from '../../../layouts/claude-teams/project-mount.js';
import { onAbort, pause, Scope, within } from '../../../platform/async/abort.js';
import { instanceOf } from '../../../platform/process/processes.js';
import { Git } from '../../../workspace/git.js';
import { addEntries, identitiesOf, removeEntries } from '../lead/inbox-edits.js';
import { projectMountAt } from '../places.js';

const PROMPT_WITHIN_MS = 10 * SECOND;
const STOP_WITHIN_MS = 10 * MINUTE;

interface Teammate {
  name: string;
  permissionMode: string;
  home: HostHome;
  membership: Membership;
  record: MountRecord;
  mount: ProjectMount;
  /** Those of one name, on any hosts. */
  profiles: RosterProfile[];
}

function argumentsIn(args: string[]): Record<'name' | 'team' | 'permissionMode', string> {
  const text = { type: 'string' } as const;
  const options = { 'agent-name': text, 'team-name': text, 'permission-mode': text };
  const { values } = parseArgs({ args, options, strict: false });
  const asked = values['dangerously-skip-permissions']
    ? 'bypassPermissions'
    : textIn(values['permission-mode']);
  const permissionMode = values['plan-mode-required'] ? 'plan' : asked;
  return { name: textIn(values['agent-name']), team: textIn(values['team-name']), permissionMode };
}

function leadsMount(home: HostHome, team: string): MountRecord | undefined {
  const isLinked = (record: MountRecord): boolean =>
    projectMountAt(record)
      .runningLead()
      ?.links.some((link) => basename(link) === team) ?? false;
  return home.mounts().find((record) => record.options.lead !== undefined && isLinked(record));
}

/** The lead's own program, as the client would have started it. */
export function localProgram(home: HostHome, args: string[]): string {
  const record = attempt(() => leadsMount(home, argumentsIn(args).team));
  const program =
    record && attempt(() => readlinkSync(`/proc/${projectMountAt(record).runningLead()?.pid ?? 0}/exe`));
  return program && !/\/(node|bun)$| \(deleted\)$/.test(program) ? program : 'claude';
}

/** Undefined for a teammate that stays here. The saved roster decides, so that those never wait for the hub. */
export function remoteTeammateFor(home: HostHome, args: string[]): Teammate | undefined {
  const { name, team, permissionMode } = argumentsIn(args);
  const record = leadsMount(home, team);
  const membership = home.memberships().find((one) => one.team === record?.team);
  const roster = record && home.savedRoster(record.team);
  if (!record || !membership || !roster || !isName(name)) return undefined;
  // This host's relay may have taken the name a moment ago, as it does for any teammate.
  const isAdopted =
    roster.hasFolderOn(membership.host, name) &&
    !home.mounts().some((other) => other.root !== record.root && other.agents.includes(name));
  if (name === record.options.lead || (roster.hasAddress(name) && !isAdopted)) return undefined;
  const fitting = roster.record.profiles.filter((profile) => name.startsWith(`${profile.name}-`));
  const longest = Math.max(...fitting.map((profile) => profile.name.length));
  const profiles = fitting.filter((profile) => profile.name.length === longest);
  return profiles.length > 0
    ? { name, permissionMode, home, membership, record, mount: projectMountAt(record), profiles }
    : undefined;
}

/** A command needs its prompt at its start. A client gets it from the relay, as the mail that it is. */
async function takePrompt({ name, mount }: Teammate, signal: AbortSignal): Promise<string> {
  const inbox = new InboxReader(mount.paths.inboxOf(name));
  for (let waitedMs = 0; waitedMs < PROMPT_WITHIN_MS && !inbox.read().unread?.length; waitedMs += 100)
    await pause(100, signal);
  const first = inbox.read().unread?.slice(0, 1) ?? [];
  await removeEntries(inbox.path, identitiesOf(first));
  return textIn(first[0]?.fields.text);
}

async function requestFor(teammate: Teammate, signal: AbortSignal): Promise<NewAgent> {
  const { name, permissionMode, profiles } = teammate;
  const sendsCode =
    profiles.some(({ takesCode }) => takesCode) &&
    (await (await Git.at('.'))?.commitAt('HEAD')) !== undefined;
  return {
    ...{ name, profile: profiles[0]?.name ?? '', teammate: { permissionMode }, idempotencyKey: randomUUID() },
    prompt: profiles.every(({ client }) => client) ? undefined : await takePrompt(teammate, signal),
    codeFrom: sendsCode ? '.' : undefined,
  };
}

async function releaseHere({ name, home, membership, record }: Teammate): Promise<void> {
  const admin = new AdminClient({ token: tokenOf(membership), address: '' });
  await releaseAgents({ home, membership, admin }, record, [name]).finally(() => admin.close());
}

/** Without the hub, which may be the cause. */
function tellLead({ mount }: Teammate, text: string): Promise<void> {
  const entry = entryJson({ from: POSTMASTER, text, timestamp: new Date().toISOString(), read: false });
  return addEntries(mount.paths.deliveriesOf(LEAD), [entryFrom(entry)]);
}

/** A lead that is killed closes no pane, and nobody would be left to stop its teammate. */
function whileLeadRuns({ mount }: Teammate, closed: AbortSignal): Scope {
  const [scope, lead] = [new Scope([closed]), mount.runningLead()];
  const timer = setInterval(() => {
    if (lead && !isRunning(lead)) scope.end();
  }, SECOND);
  onAbort(scope.signal, () => clearInterval(timer));
  return scope;
}

/** The client drops only a teammate that has agreed to shut down. The relay would take any other for a local one. */
async function leaveTeam({ name, mount: { paths } }: Teammate): Promise<void> {
  const pane = environment('TMUX_PANE');
  const isOurs = (member: ListedMember): boolean =>
    member.name === name && isStartedByClient(member) && (pane === undefined || member.tmuxPaneId === pane);
  for (let config = readConfig(paths.config); config?.members.some(isOurs); config = readConfig(paths.config))
    await replaceShared(paths.config, withMembers(config, [], isOurs), config);
}

async function stopElsewhere(teammate: Teammate, { spawns }: Postrider): Promise<void> {
  const { name, mount } = teammate;
  const agent = mount.paths.lead;
  async function stop(): Promise<void> {
    const isOurs = (await spawns.list()).some((one) => one.name === name && one.parent === agent);
    if (isOurs) await spawns.stop(name, { agent, graceMs: 0, waitMs: 0 });
  }
  await within(new Scope([], STOP_WITHIN_MS), (signal) => retryThroughOutage(stop, signal)).catch(
    (error: unknown) =>
      hasCode(error, 'not_found')
        ? undefined
        : tellLead(
            teammate,
            `${name} may still be running: ${messageOf(error)}. Run "postrider stop ${name}".`,
          ),
  );
}

/** Resolves when the teammate has ended. Aborting the signal ends it. */
export async function runElsewhere(
  teammate: Teammate,
  closed: AbortSignal,
  print: (text: string) => void,
): Promise<void> {
  const { name, mount, membership } = teammate;
  const client = new Postrider({ token: tokenOf(membership), address: '' });
  const { signal, end } = whileLeadRuns(teammate, closed);
  const options = { agent: mount.paths.lead, signal };
  try {
    await mount
      .standInFor(name)
      .write({ version: FORMAT_VERSION, pid: process.pid, instance: instanceOf(process.pid) });
    const request = await requestFor(teammate, signal);
    async function start() {
      await releaseHere(teammate);
      return client.spawns.start(request, {
        ...options,
        codeMayChange: true,
        onCodeSent: (sent) => print(sentCodeText(sent)),
      });
    }
    // The relay may have been about to take the name as the stand-in's file was written.
    const { host, taskId } = await retryThroughOutage(start, signal).catch((error: unknown) =>
      hasReason(error, 'name_held') ? retryThroughOutage(start, signal) : Promise.reject(error as Error),
    );
    print(
      `${name} runs on host ${host}, where "postrider ps" tells how to attach. Closing this pane stops it.`,
    );
    await retryThroughOutage(() => client.tasks.wait({ ids: [taskId], signal }), signal);
  } catch (error) {
    if (signal.aborted) await stopElsewhere(teammate, client);
    // The hub has told the lead of a start that failed on the host.
    else if (!hasReason(error, 'start_failed'))
      await tellLead(teammate, `Your teammate ${name} is not running: ${messageOf(error)}`);
  } finally {
    end();
    client.close();
    await leaveTeam(teammate);
  }
}
