// Which team a command is about, and with which credential it calls the gateway.
import type { Command } from 'commander';
import { AdminClient } from '../client/admin-client.js';
import { Postrider } from '../client/postrider.js';
import { PostriderError } from '../core/errors.js';
import { HubHome } from '../hub/node/hub-home.js';
import { HostHome, type Membership, tokenOf } from '../config/host-home.js';
import { decodeCredential, firstHubIn } from '../identity/credentials.js';
import { isLoopback, splitAddress } from '../platform/net/address.js';
import { environment, homeFolder } from '../config/environment.js';
import { readSettings } from '../config/settings.js';
import { globalsOf, remark } from './output.js';

const timeoutMs = (): number => readSettings(homeFolder()).client.timeout;

export const hostHome = (): HostHome => new HostHome(homeFolder());

export async function using<Client extends { close(): void }, T>(
  client: Client,
  use: (client: Client) => Promise<T>,
): Promise<T> {
  try {
    return await use(client);
  } finally {
    client.close();
  }
}

/** Always at the hub's own address: a further gateway, which POSTRIDER_ADDRESS may name, does not administer. */
export const adminClient = (token: string): AdminClient =>
  new AdminClient({ token, address: '', timeoutMs: timeoutMs() });

export const invitedClient = (invitation: string): AdminClient =>
  new AdminClient({ invitation, timeoutMs: timeoutMs() });

export const hubAdmin = (): AdminClient =>
  adminClient(new HubHome(homeFolder()).requireIdentity().adminToken());

export function warnIfLoopback(type: 'token' | 'invitation', text: string): void {
  const credential = decodeCredential(type, text);
  if (firstHubIn(credential).every((one) => isLoopback(splitAddress(one).host)))
    remark(
      `This ${type} holds the loopback address ${credential.address}, so it works on this machine only. For others, start the hub with --listen 0.0.0.0 --advertise NAME_OR_IP`,
    );
}

export function teamAmong(teams: string[], team: string | undefined): string {
  const [only, another] = teams;
  if (team !== undefined) return team;
  if (only !== undefined && another === undefined) return only;
  const choice =
    only === undefined ? 'there is none yet, and naming one creates it' : `one of ${teams.join(', ')}`;
  throw new PostriderError('invalid', `Name the team with --team: ${choice}`);
}

export function hubTeamFor(command: Command): string {
  const teams = new HubHome(homeFolder()).teams().map(({ name }) => name);
  return teamAmong(teams, globalsOf(command).team);
}

let createdTeam: string | undefined;

/** For a command that has failed. The hub keeps a team that anybody has used, and the first error is the one to show. */
export async function abandonCreatedTeam(): Promise<void> {
  const team = createdTeam;
  if (team !== undefined) await using(hubAdmin(), (admin) => admin.abandonTeam(team)).catch(() => undefined);
}

/** This home's membership in the team. In the hub's home, naming a new team creates it. */
export async function membershipFor(named: string | undefined, home: HostHome): Promise<Membership> {
  const teams = home.memberships().map(({ team }) => team);
  const isHub = (): boolean => new HubHome(home.folder).identity() !== undefined;
  if (teams.length === 0 && !isHub()) {
    const advice = 'Run "postrider join INVITATION", or set POSTRIDER_TOKEN';
    throw new PostriderError(
      'unauthenticated',
      `No token, and the home ${home.folder} is in no team. ${advice}`,
    );
  }
  const team = teamAmong(teams, named);
  if (!teams.includes(team) && isHub()) {
    await using(hubAdmin(), (admin) => admin.createTeam(team));
    createdTeam = team;
    remark(`Created team ${team}.`);
  }
  const membership = home.memberships().find((candidate) => candidate.team === team);
  if (membership) return membership;
  throw new PostriderError('denied', `This home is not in team ${team}. Its teams: ${teams.join(', ')}`);
}

export async function tokenFor(command: Command): Promise<string> {
  const token = environment('POSTRIDER_TOKEN');
  if (token === undefined) return tokenOf(await membershipFor(globalsOf(command).team, hostHome()));
  const { team } = decodeCredential('token', token);
  const { team: wanted = team } = globalsOf(command);
  if (wanted !== team)
    throw new PostriderError(
      'denied',
      `POSTRIDER_TOKEN is for team ${team}, not ${wanted}: unset it, or leave out --team`,
    );
  return token;
}

/** For a command that only reads, and so must not create a team from a mistyped name. */
export function tokenOfExistingTeam(command: Command): Promise<string> {
  const { team } = globalsOf(command);
  const usesHome = environment('POSTRIDER_TOKEN') === undefined;
  const memberships = usesHome ? hostHome().memberships() : undefined;
  if (team !== undefined && memberships?.every((one) => one.team !== team))
    throw new PostriderError(
      'not_found',
      `This home is not in team ${team}. "postrider team list" shows its teams`,
    );
  return tokenFor(command);
}

export const clientWith = (token: string): Postrider => new Postrider({ token, timeoutMs: timeoutMs() });

export async function withClient<T>(command: Command, use: (client: Postrider) => Promise<T>): Promise<T> {
  return using(clientWith(await tokenFor(command)), use);
}
