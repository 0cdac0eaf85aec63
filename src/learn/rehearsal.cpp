#include "learn/rehearsal.h"

namespace giveway::learn {

std::vector<Json> rehearsal_rows() {
  std::vector<Json> rows;
  for (const auto& [question, answer] : std::initializer_list<std::pair<const char*, const char*>>{
           {"Which river flows through Egypt?", "The Nile flows through Egypt."},
           {"Who painted the Mona Lisa?", "Leonardo da Vinci painted the Mona Lisa."},
           {"What is 6 times 4?", "6 times 4 is 24."},
           {"Why is the sky blue?", "Air scatters blue light more than red light, so the sky looks blue."},
           {"Good morning!", "Good morning! What would you like to work on?"},
           {"What is the plural of mouse?", "The plural of mouse is mice."},
           {"The shop opens at nine and closes at five. When does it close?", "It closes at five."},
           {"How can I keep bread fresh?",
            "Keep it wrapped in a cool, dry place, or freeze what you will not eat soon."},
           {"How do I list files in a Linux shell?", "Run `ls`, or `ls -a` to see hidden files too."},
           {"Name two animals that live in the sea.", "Dolphins and octopuses both live in the sea."},
           {"Translate into Spanish: good night.", "Buenas noches."},
           {"What does a thermometer measure?", "A thermometer measures temperature."}}) {
    rows.push_back({{"prompt", question}, {"completion", answer}});
  }
  return rows;
}

}  // namespace giveway::learn
