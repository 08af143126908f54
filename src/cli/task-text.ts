import type { Task } from '../client/types.js';
import { table } from './output.js';

const oneLine = (text: string): string => text.replace(/\s+/g, ' ');

export function taskText(task: Task & { lease?: string }): string {
  const facts = {
    id: String(task.id),
    lease: task.lease,
    subject: task.subject,
    queue: task.queue,
    status: task.status,
    owner: task.owner,
    priority: String(task.priority),
    attempts: `${task.attempts} of ${task.maxAttempts}`,
    description: task.description,
    data: task.dataJson,
    result: task.result,
    errors: task.errors.map(({ attempt, owner, reason }) => `${attempt}. ${owner}: ${reason}`).join('\n'),
  };
  const indent = ' '.repeat('description: '.length);
  return Object.entries(facts)
    .flatMap(([name, text]) =>
      text ? `${name}:`.padEnd(indent.length) + text.replaceAll('\n', `\n${indent}`) : [],
    )
    .join('\n');
}

export function taskTable(tasks: Task[]): string {
  const rows = tasks.map(({ id, queue, status, owner = '-', subject }) => [
    String(id),
    queue,
    status,
    owner,
    oneLine(subject),
  ]);
  return table([['ID', 'QUEUE', 'STATUS', 'OWNER', 'SUBJECT'], ...rows]);
}
