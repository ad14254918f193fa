// The dialog that asks for a class.

const MAX_CHOICES = 60;

// As in a dataset, names that differ only in case, spaces or underscores are the same class.
const nameKey = name => name.normalize("NFKC").toLowerCase().replace(/[\s_]/g, "");

// Calls `onLabel` with the answer, unless the user cancels. An empty answer means `defaultLabel`.
function askLabel(question, classes, defaultLabel, onLabel) {
  const dialog = $("#labels"), input = $("#label");
  const typed = () => input.value.replace(/\p{Cc}/gu, " ").replace(/\s+/g, " ").trim();
  const answer = label => {
    dialog.close();
    input.blur();
    onLabel(label);
  };
  const choice = label => {
    const number = classes.indexOf(label) + 1, key = number <= 9 ? [" ", element("kbd", {}, number)] : [];
    return element("button", { type: "button", onclick: () => answer(label) }, label, ...key);
  };
  input.oninput = () => {
    const matching = classes.filter(label => nameKey(label).includes(nameKey(typed())));
    $("#choices").replaceChildren(...matching.slice(0, MAX_CHOICES).map(choice));
  };
  dialog.onsubmit = event => {
    event.preventDefault();
    const key = nameKey(typed()), numbered = /^[1-9]$/.test(key) ? classes[key - 1] : undefined;
    const label = key ? (classes.find(name => nameKey(name) === key) ?? numbered ?? typed()) : defaultLabel;
    if (label) answer(label);
  };
  $("#question").textContent = question;
  Object.assign(input, { value: "", placeholder: defaultLabel ?? "" });
  input.oninput();
  dialog.showModal();
}
