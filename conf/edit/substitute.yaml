name: substitute
