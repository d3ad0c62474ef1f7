import { localTime } from "./format.js";

const time = String.raw`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`;
const inSentence = new RegExp(String.raw`(?<=\b(?:at|until|since|after) )${time}(?=[,:;)]|\.?(?: |$))`, "g");
const atEnd = new RegExp(String.raw`(?<=\((?:next check|until) )${time}(?=\)$)`);

const local = (text: string): string => (Number.isNaN(Date.parse(text)) ? text : localTime(text));

/** Converts the UTC times in a server's reason to local time. A task's own text follows a colon, and is unchanged. */
export function localReason(reason: string): string {
  const [own = "", ...said] = reason.split(": ");
  const whole = [own.replace(inSentence, local), ...said].join(": ");
  return /^(?:failed|was skipped) at |, after: /.test(reason) ? whole : whole.replace(atEnd, local);
}
