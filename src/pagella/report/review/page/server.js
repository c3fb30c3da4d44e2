// The address holds the link's secret and the grader's place; the server holds all else.

export function readAddress() {
  const [token, ...rest] = location.hash.slice(1).split("&");
  return { ...Object.fromEntries(new URLSearchParams(rest.join("&"))), token };
}

export function remember(where) {
  history.replaceState(null, "", `#${readAddress().token}&${new URLSearchParams(where)}`);
}

/** No answer came, so the server may or may not have done what it was asked. */
export class Unreachable extends Error {}
export class AlreadySettled extends Error {}

export async function ask(path, method = "GET", body = undefined) {
  const headers = { Authorization: `Bearer ${readAddress().token}` };
  let response, answer;
  try {
    response = await fetch(`/api/${path}`, { method, headers, body: JSON.stringify(body) });
    answer = await response.json();
  } catch {
    throw new Unreachable();
  }
  if (!response.ok) throw new (response.status === 412 ? AlreadySettled : Error)(answer.error);
  return answer;
}
