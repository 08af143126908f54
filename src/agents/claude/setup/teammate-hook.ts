// Has the client start each teammate through a script of ours, which decides where that runs.
import { dirname, join } from 'node:path';
import { shellWord } from '../../../core/text/text.js';
import { createFolders, writeDurably } from '../../../platform/fs/durable-files.js';
import { isInstalled } from '../../../platform/process/start-errors.js';
import { JsonSettings } from '../../kit/json-settings.js';
import type { Project } from '../../port.js';
import { configFolder, localSettingsFile } from '../places.js';
import { attempt } from '../../../core/errors.js';

const COMMAND = ['env', 'CLAUDE_CODE_TEAMMATE_COMMAND'];
const MODE = ['teammateMode'];
const SCRIPT = 'claude-teammate';

const scriptPath = ({ home }: Project): string => join(home, 'bin', SCRIPT);
const isOurs = (command: unknown): boolean =>
  typeof command === 'string' && command.endsWith(`/bin/${SCRIPT}`);

/** As the first of the client's settings files that has it. */
function chosen(keys: string[], local: JsonSettings, { folder }: Project): unknown {
  const others = [join(folder, '.claude', 'settings.json'), join(configFolder(), 'settings.json')];
  return [local, ...others.flatMap((path) => attempt(() => new JsonSettings(path)) ?? [])]
    .map((settings) => settings.get(keys))
    .find((value) => value !== undefined);
}

function whyNot(local: JsonSettings, project: Project): string | undefined {
  const command = chosen(COMMAND, local, project);
  if (command !== undefined && !isOurs(command))
    return `your settings have a ${COMMAND.join('.')} of their own`;
  if (chosen(MODE, local, project) === 'in-process')
    return 'your settings have the teammateMode "in-process"';
  return isInstalled('tmux') ? undefined : 'Claude Code needs tmux for that. Install it, and run this again';
}

/** Returns the settings that it has added. */
export function addTeammateHook(local: JsonSettings, project: Project): string[] {
  if (whyNot(local, project)) return [];
  local.set(COMMAND, scriptPath(project));
  if (chosen(MODE, local, project) !== undefined) return [];
  local.set(MODE, 'tmux');
  return MODE;
}

export function removeTeammateHook(local: JsonSettings, added: string[]): void {
  if (isOurs(local.get(COMMAND))) local.remove(COMMAND);
  if (MODE.every((key) => added.includes(key))) local.remove(MODE);
}

export function noteOnTeammates(project: Project): string {
  const why = whyNot(new JsonSettings(localSettingsFile(project.folder)), project);
  return why
    ? `Every teammate will run on this machine, whatever its name: ${why}.`
    : 'A teammate named PROFILE-anything runs on the host of that profile. For this, each teammate gets a tmux pane: start "claude" inside tmux to see them.';
}

/** For a teammate that stays here, `teammate` prints the program that the script then becomes. */
export async function writeTeammateScript(project: Project): Promise<void> {
  const words = [...project.postrider, 'teammate', '--home', project.home].map(shellWord).join(' ');
  const lines = [
    '#!/bin/sh',
    `program=$(${words} -- "$@") || exit`,
    '[ -z "$program" ] || exec "$program" "$@"',
    '',
  ];
  await createFolders(dirname(scriptPath(project)), 0o700);
  await writeDurably(scriptPath(project), lines.join('\n'), { mode: 0o700 });
}
